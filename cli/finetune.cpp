#include "reel/train/finetune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <iterator>
#include <sstream>

#include "speech_flags.hpp"
#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct AdapterFlags {
  Dim rank = 8;
  double alpha = 16;
  double dropout = 0;
  std::string targets = "decoder.*";
};

/// What only --task takes.
struct TaskFlags {
  std::string name{};
  std::string problem{};
  SpeechFlags speech{};
  reel::train::FinetuneTaskOptions options{};
};

struct FinetuneFlags {
  ModelFlags model{};
  std::string out{};
  reel::train::FinetuneOptions options{.resume = false, .stop_on_signals = true};
  Dim seed = 1;
  bool recompute = false;
  bool lora = false;
  AdapterFlags adapter{};
  TaskFlags task{};
  bool json = false;
};

void refuse_adapter_flags(const AdapterFlags& flags, const char* reason) {
  const AdapterFlags usual;
  for (const auto& [name, is_set] : {std::pair("--lora-rank", flags.rank != usual.rank),
                                     {"--lora-alpha", flags.alpha != usual.alpha},
                                     {"--lora-dropout", flags.dropout != usual.dropout},
                                     {"--targets", flags.targets != usual.targets}}) {
    if (is_set) throw reel::Error(fmt::format("{} {}", name, reason));
  }
}

reel::nn::LoraOptions lora_options(AdapterFlags flags) {
  std::replace(flags.targets.begin(), flags.targets.end(), ',', ' ');
  std::istringstream patterns(flags.targets);
  return {
      flags.rank, flags.alpha, flags.dropout, {std::istream_iterator<std::string>(patterns), {}}};
}

void print_folder(const FinetuneFlags& flags) {
  fmt::print("The {} and its losses are in {}\n", flags.lora ? "adapter" : "model", flags.out);
}

void finetune_language_model(const FinetuneFlags& flags, const std::string& model,
                             const reel::train::FinetuneOptions& options) {
  const reel::train::FinetuneResult result = reel::train::finetune(model, flags.out, options);
  const auto& validation = result.validation;
  if (validation) fmt::print("Validation perplexity after: {:.2f}\n", validation->value);
  print_folder(flags);
  if (!flags.json) return;
  program::print_json({{validation ? "validation_loss" : "last_loss",
                        validation ? validation->loss : result.last_loss},
                       {"parameters", result.parameters},
                       {"steps", result.steps},
                       {"train_seconds", result.seconds}});
}

/// A task has its own defaults for the flags that were not given.
reel::train::FinetuneTaskOptions task_options(const TaskFlags& flags, const CLI::App& verb,
                                              const reel::train::FinetuneOptions& shared) {
  using reel::nn::Problem;
  reel::train::FinetuneTaskOptions options = flags.options;
  if (flags.problem == "single") options.problem = Problem::single_label;
  if (flags.problem == "multi") options.problem = Problem::multi_label;
  if (flags.problem == "number") options.problem = Problem::regression;
  options.data = shared.data;
  options.validation = shared.validation;
  options.max_length = shared.context;
  options.model = shared.model;
  options.lora = shared.lora;
  if (options.lora && verb.count("--targets") == 0) options.lora->targets.clear();
  if (verb.count("--steps") > 0) options.steps = shared.steps;
  if (verb.count("--batch") > 0) options.batch = shared.batch;
  options.learning_rate = shared.learning_rate;
  options.precision = shared.precision;
  options.checkpoint_every = shared.checkpoint_every;
  options.resume = shared.resume;
  options.stop_on_signals = shared.stop_on_signals;
  options.progress = shared.progress;
  options.warnings = shared.warnings;
  return options;
}

reel::train::FinetuneTaskResult tuned_for_task(const FinetuneFlags& flags, const std::string& model,
                                               const reel::nn::PretrainedInfo& info,
                                               const reel::train::FinetuneTaskOptions& options) {
  const std::string& task = flags.task.name;
  if (info.speech_transformer && (task.empty() || task == "transcribe")) {
    return finetune_speech(model, flags.out, flags.task.speech.data_for(info.folder), options);
  }
  if (info.image_encoder && (task.empty() || task == "classify")) {
    return finetune_images(model, flags.out, image_reader(info.folder), options);
  }
  if (task == "transcribe" || info.image_encoder || info.speech_transformer) {
    throw reel::Error(
        fmt::format("{} is {}, which cannot learn to {}", info.family, info.kind, task));
  }
  return finetune_task(task_named(task), model, flags.out, options);
}

void report_task(const FinetuneFlags& flags, const reel::train::FinetuneTaskResult& result) {
  program::JsonFields fields{{"last_loss", result.last_loss},
                             {"parameters", result.parameters},
                             {"steps", result.steps},
                             {"train_seconds", result.seconds}};
  for (const auto& [name, value] : result.validation) {
    fmt::print("Validation {}: {:.4f}\n", name, value);
    fields.emplace_back("validation_" + name, value);
  }
  print_folder(flags);
  if (flags.json) program::print_json(fields);
}

void run_finetune(const FinetuneFlags& flags, const CLI::App& verb, const Frontend& frontend) {
  if (!flags.lora) {
    const std::string& weights = flags.model.weights;
    if (!weights.empty() && is_storage_only(weight_dtype_named(weights))) {
      throw reel::Error(weights + " weights are frozen; add --lora, or leave out --weights");
    }
    refuse_adapter_flags(flags.adapter, "needs --lora");
  }
  const ModelSource source = locate(flags.model, frontend);
  const reel::nn::PretrainedInfo info = reel::nn::Pretrained::inspect(source.path, source.options);
  if (!info.adapter_folder.empty()) {
    refuse_adapter_flags(flags.adapter,
                         "is for new adapters, and the model has one; merge it first");
  }
  if (info.encoder && flags.task.name.empty()) {
    throw reel::Error(
        fmt::format("{} is an encoder; add --task classify, tag, embed or mask", info.family));
  }

  reel::train::FinetuneOptions options = flags.options;
  options.model = source.options;
  options.model.seed = flags.seed;
  options.model.checkpoint = flags.recompute;
  if (flags.lora) options.lora = lora_options(flags.adapter);
  if (options.lora && info.transformer && verb.count("--targets") == 0) {
    options.lora->targets.emplace_back("encoder.*");
  }
  if (program::precision_in_use() == "bf16") options.precision = reel::Precision::bf16;
  options.progress = frontend.training_progress;
  options.warnings = &std::cerr;
  flags.task.speech.require_suit(info);
  const bool has_task = !flags.task.name.empty() || info.image_encoder || info.speech_transformer;
  for (const char* name : {"--epochs", "--hold-out", "--text-column"}) {
    if (!has_task && verb.count(name) > 0) throw CLI::RequiresError(name, "--task");
  }
  if (!has_task) return finetune_language_model(flags, source.path, options);
  if (options.batches_per_step > 1) throw CLI::ExcludesError(info.kind, "--batches-per-step");
  report_task(flags,
              tuned_for_task(flags, source.path, info, task_options(flags.task, verb, options)));
}

void add_task_flags(CLI::App& verb, TaskFlags& flags) {
  CLI::Option* task =
      verb.add_option("--task", flags.name,
                      "What an encoder is to learn; a model of images or speech has one task")
          ->check(CLI::IsMember({"classify", "tag", "embed", "mask", "transcribe"}))
          ->excludes("--batches-per-step");
  verb.add_option("--epochs", flags.options.epochs, "Passes over the data, in place of --steps")
      ->transform(program::whole_number(1, 1e6))
      ->excludes("--steps");
  for (CLI::Option* column : add_column_flags(verb, flags.options.columns, true)) {
    if (!column->check_lname("text-column")) column->needs(task);
  }
  verb.add_option("--problem", flags.problem,
                  "Whether a text has one label, several or a number; by default the labels decide")
      ->check(CLI::IsMember({"single", "multi", "number"}))
      ->needs(task);
  verb.add_option("--hold-out", flags.options.hold_out, "The share of the data to validate on")
      ->transform(program::number(1e-6, 0.9))
      ->excludes("--validation");
  add_speech_flags(verb, flags.speech);
}

void add_adapter_flags(CLI::App& verb, AdapterFlags& flags) {
  verb.add_option("--lora-rank", flags.rank, "Of each adapter")
      ->transform(program::whole_number(1, 4096))
      ->capture_default_str();
  verb.add_option("--lora-alpha", flags.alpha, "An adapter's scale is alpha / rank")
      ->transform(program::number(1e-6, 1e6))
      ->capture_default_str();
  verb.add_option("--lora-dropout", flags.dropout, "On each adapter's input")
      ->transform(program::number(0, 0.99))
      ->capture_default_str();
  add_text(verb, "--targets", flags.targets,
           "The layers to adapt, such as '*.query,*.value'; all of an encoder's by default")
      ->capture_default_str();
}

}  // namespace

void define_finetune(CLI::App& verb, const Frontend& frontend) {
  using program::whole_number;
  const auto flags = std::make_shared<FinetuneFlags>();
  reel::train::FinetuneOptions& options = flags->options;
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  add_text(verb, "--data", options.data,
           "Plain text, or CSV, TSV or JSON Lines with messages, prompt and completion, or text; "
           "or a task's data")
      ->required();
  add_text(verb, "--out", flags->out, "The folder for the result, its checkpoints and its losses")
      ->required();
  add_text(verb, "--validation", options.validation,
           "Held-out data, which is scored before and after, or after each epoch of a task");
  verb.add_option("--context,--max-length", options.context,
                  "The most tokens in an example; by default 256 of plain text")
      ->transform(whole_number(1));
  verb.add_option("--steps", options.steps, "Training steps; a task goes by epochs")
      ->transform(whole_number(1))
      ->capture_default_str();
  verb.add_option("--batch", options.batch,
                  "Examples that run together; a task has its own default")
      ->transform(whole_number(1, 1e4))
      ->capture_default_str();
  verb.add_option("--batches-per-step", options.batches_per_step, "Batches in a step")
      ->transform(whole_number(1, 1e4))
      ->capture_default_str();
  verb.add_option("--learning-rate", options.learning_rate,
                  "By default 5e-5, or 5e-4 with --lora; a task has its own")
      ->transform(program::number(1e-12, 10));
  verb.add_option("--seed", flags->seed, "The same seed gives the same run")
      ->transform(whole_number(0, 1e15))
      ->capture_default_str();
  verb.add_flag("--recompute", flags->recompute, "Save memory by running each layer twice");
  verb.add_flag("--lora", flags->lora, "Train low-rank adapters and leave the weights frozen");
  add_adapter_flags(verb, flags->adapter);
  verb.add_option("--checkpoint-every", options.checkpoint_every,
                  "Steps between checkpoints; with 0, only at the start, on Ctrl-C and at the end")
      ->transform(whole_number(0))
      ->capture_default_str();
  verb.add_flag("--resume", options.resume, "Go on from the newest checkpoint, if any");
  add_task_flags(verb, flags->task);
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &verb, &frontend] { run_finetune(*flags, verb, frontend); });
}

}  // namespace cli
