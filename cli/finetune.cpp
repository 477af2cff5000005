#include "reel/train/finetune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <iterator>
#include <sstream>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct AdapterFlags {
  Dim rank = 8;
  double alpha = 16;
  double dropout = 0;
  std::string targets = "decoder.*";
};

struct FinetuneFlags {
  ModelFlags model{};
  std::string out{};
  reel::train::FinetuneOptions options{.resume = false, .stop_on_signals = true};
  Dim seed = 1;
  bool recompute = false;
  bool lora = false;
  AdapterFlags adapter{};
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

void run_finetune(const FinetuneFlags& flags, const Frontend& frontend) {
  if (!flags.lora) {
    if (flags.model.weights == "bf16") {
      throw reel::Error("bf16 weights are frozen; add --lora, or leave out --weights");
    }
    refuse_adapter_flags(flags.adapter, "needs --lora");
  }
  const ModelSource source = locate(flags.model, frontend);
  if (!reel::nn::Pretrained::inspect(source.path, source.options).adapter_folder.empty()) {
    refuse_adapter_flags(flags.adapter,
                         "is for new adapters, and the model has one; merge it first");
  }

  reel::train::FinetuneOptions options = flags.options;
  options.model = source.options;
  options.model.seed = flags.seed;
  options.model.checkpoint = flags.recompute;
  if (flags.lora) options.lora = lora_options(flags.adapter);
  if (program::precision_in_use() == "bf16") options.precision = reel::Precision::bf16;
  options.progress = frontend.training_progress;
  options.warnings = &std::cerr;
  const reel::train::FinetuneResult result = reel::train::finetune(source.path, flags.out, options);

  const auto& validation = result.validation;
  if (validation) fmt::print("Validation perplexity after: {:.2f}\n", validation->value);
  fmt::print("The {} and its losses are in {}\n", flags.lora ? "adapter" : "model", flags.out);
  if (!flags.json) return;
  program::print_json({{validation ? "validation_loss" : "last_loss",
                        validation ? validation->loss : result.last_loss},
                       {"parameters", result.parameters},
                       {"steps", result.steps},
                       {"train_seconds", result.seconds}});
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
  add_text(verb, "--targets", flags.targets, "The layers to adapt, such as '*.query,*.value'")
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
           "Plain text, or CSV, TSV or JSON Lines with prompt and completion")
      ->required();
  add_text(verb, "--out", flags->out, "The folder for the result, its checkpoints and its losses")
      ->required();
  add_text(verb, "--validation", options.validation,
           "Held-out data, whose perplexity is shown before and after");
  verb.add_option("--context", options.context,
                  "The most tokens in an example; by default 256 of plain text")
      ->transform(whole_number(1));
  verb.add_option("--steps", options.steps, "Training steps")
      ->transform(whole_number(1))
      ->capture_default_str();
  verb.add_option("--batch", options.batch, "Examples that run together")
      ->transform(whole_number(1, 1e4))
      ->capture_default_str();
  verb.add_option("--batches-per-step", options.batches_per_step, "Batches in a step")
      ->transform(whole_number(1, 1e4))
      ->capture_default_str();
  verb.add_option("--learning-rate", options.learning_rate, "By default 5e-5, or 5e-4 with --lora")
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
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_finetune(*flags, frontend); });
}

}  // namespace cli
