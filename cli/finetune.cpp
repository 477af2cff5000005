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
  std::string targets{};
};

struct FinetuneFlags {
  ModelFlags model{};
  std::string out{};
  std::string task{};
  std::string problem{};
  SpeechFlags speech{};
  reel::train::FinetuneOptions options{.resume = false, .stop_on_signals = true};
  Dim seed = 1;
  bool recompute = false;
  bool lora = false;
  AdapterFlags adapter{};
  bool json = false;
};

void refuse_adapter_flags(const AdapterFlags& flags, const char* reason) {
  const AdapterFlags usual;
  for (const auto& [name, is_set] :
       {std::pair("--lora-rank", flags.rank != usual.rank),
        {"--lora-alpha", flags.alpha != usual.alpha},
        {"--lora-dropout", flags.dropout != usual.dropout},
        {"--targets", !flags.targets.empty() && flags.targets != "decoder.*"}}) {
    if (is_set) throw reel::Error(fmt::format("{} {}", name, reason));
  }
}

reel::nn::LoraOptions lora_options(AdapterFlags flags) {
  std::replace(flags.targets.begin(), flags.targets.end(), ',', ' ');
  std::istringstream patterns(flags.targets);
  return {
      flags.rank, flags.alpha, flags.dropout, {std::istream_iterator<std::string>(patterns), {}}};
}

void report_tuning(const FinetuneFlags& flags, const reel::train::FinetuneResult& result) {
  program::JsonFields fields{{"last_loss", result.last_loss},
                             {"parameters", result.parameters},
                             {"steps", result.steps},
                             {"train_seconds", result.seconds}};
  const bool has_perplexity = result.validation.contains("perplexity");
  for (const auto& [name, value] : result.validation) {
    if (!has_perplexity) fmt::print("Validation {}: {:.4f}\n", name, value);
    fields.emplace_back("validation_" + name, value);
  }
  if (has_perplexity) {
    fmt::print("Validation perplexity after: {:.2f}\n", result.validation.at("perplexity"));
  }
  fmt::print("The {} and its losses are in {}\n", flags.lora ? "adapter" : "model", flags.out);
  if (flags.json) program::print_json(fields);
}

void run_finetune(const FinetuneFlags& flags, const Frontend& frontend) {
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
  if (info.kind == reel::nn::ModelKind::text_encoder && flags.task.empty()) {
    throw reel::Error(
        fmt::format("{} is an encoder; add --task classify, tag, embed or mask", info.family));
  }
  if (flags.task == "transcribe") require_kind(info, reel::nn::ModelKind::speech_transformer);

  reel::train::FinetuneOptions options = flags.options;
  if (!flags.task.empty() && flags.task != "transcribe") options.task = task_named(flags.task);
  if (flags.problem == "single") options.problem = reel::nn::Problem::single_label;
  if (flags.problem == "multi") options.problem = reel::nn::Problem::multi_label;
  if (flags.problem == "number") options.problem = reel::nn::Problem::regression;
  options.media = flags.speech.media_for(info);
  options.model = source.options;
  options.model.seed = flags.seed;
  options.model.checkpoint = flags.recompute;
  if (flags.lora) options.lora = lora_options(flags.adapter);
  if (program::precision_in_use() == "bf16") options.precision = reel::Precision::bf16;
  options.progress = frontend.training_progress;
  options.warnings = &std::cerr;
  report_tuning(flags, reel::train::finetune(source.path, flags.out, options));
}

void add_task_flags(CLI::App& verb, FinetuneFlags& flags) {
  CLI::Option* task =
      verb.add_option("--task", flags.task,
                      "What an encoder is to learn; a model of images or speech has one task")
          ->check(CLI::IsMember({"classify", "tag", "embed", "mask", "transcribe"}))
          ->excludes("--batches-per-step");
  for (CLI::Option* column : add_column_flags(verb, flags.options.columns, Columns::labels)) {
    if (!column->check_lname("text-column")) column->needs(task);
  }
  verb.add_option("--problem", flags.problem,
                  "Whether a text has one label, several or a number; by default the labels decide")
      ->check(CLI::IsMember({"single", "multi", "number"}))
      ->needs(task);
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
           "The layers to adapt, such as '*.query,*.value'; by default all but the head");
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
  verb.add_option("--hold-out", options.hold_out, "The share of the data to validate on")
      ->transform(program::number(1e-6, 0.9))
      ->excludes("--validation");
  verb.add_option("--context", options.context,
                  "The most tokens in an example; by default 256 of plain text")
      ->transform(whole_number(1));
  verb.add_option("--steps", options.steps, "Training steps; by default 100, or a task's epochs")
      ->transform(whole_number(1));
  verb.add_option("--epochs", options.epochs, "Passes over the data, in place of --steps")
      ->transform(whole_number(1, 1e6))
      ->excludes("--steps");
  verb.add_option("--batch", options.batch, "Examples that run together; by default 2, or a task's")
      ->transform(whole_number(1, 1e4));
  verb.add_option("--batches-per-step", options.batches_per_step, "Batches in a step; by default 1")
      ->transform(whole_number(1, 1e4));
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
  add_task_flags(verb, *flags);
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_finetune(*flags, frontend); });
}

}  // namespace cli
