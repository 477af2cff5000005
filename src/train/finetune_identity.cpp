#include "train/finetune_identity.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <iterator>
#include <sstream>

#include "io/files.hpp"
#include "io/gguf.hpp"
#include "reel/ops/factories.hpp"
#include "reel/runtime.hpp"
#include "reel/train/fingerprint.hpp"

namespace reel::detail {
namespace {

constexpr FinetuneRules finetune_rules_v2{
    false,
    [](const std::string& path) { return Tokenizer::load(path); },
    [](const std::string& path, const nn::Pretrained& pretrained, const Tokenizer& tokenizer,
       const train::ReadExamplesOptions& options) {
      return train::read_examples(path, pretrained, tokenizer, options);
    },
    [](const nn::LanguageModel& model, std::span<const train::TokenExample> examples,
       const nn::Pass& pass) { return train::summed_loss(model, examples, pass); },
    "the model's weights",
    [](const NamedTensors& weights) { return train::fingerprint(weights); }};

std::string fingerprint_of_data(const std::vector<train::TokenExample>& data) {
  std::vector<Dim> tokens;
  for (const train::TokenExample& example : data) {
    tokens.insert(tokens.end(), example.source.begin(), example.source.end());
    tokens.push_back(-example.first_target);
    for (const auto& [first, end] : example.gaps) tokens.insert(tokens.end(), {-first, -end});
    tokens.insert(tokens.end(), example.ids.begin(), example.ids.end());
  }
  return train::fingerprint(from_values(tokens));
}

std::string precision_setting(Precision precision) {
  return precision == Precision::bf16 && cpu_info().bf16_products ? "bf16" : "fp32";
}

std::string fingerprint_of_settings(const nn::Pretrained& pretrained,
                                    const std::optional<nn::Lora>& lora) {
  const std::string model = pretrained.info().folder;
  std::string settings = is_gguf_file(model) ? fmt::format("{}", load_metadata(model))
                                             : read_text(model + "/config.json");
  if (lora) {
    settings += fmt::format("{}", lora->dropout());
    for (const nn::LoraLayer& layer : lora->layers()) settings += fmt::format(" {}", layer.scale);
  }
  return train::fingerprint(settings);
}

std::vector<std::string> words_of_list(std::string list) {
  std::replace(list.begin(), list.end(), ',', ' ');
  std::istringstream stream(list);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::string lora_settings(const std::optional<nn::LoraOptions>& lora,
                          const std::optional<Metadata>& saved) {
  if (!lora) return "off";
  std::string settings = fmt::format("rank {}, alpha {}, dropout {}, targets {}", lora->rank,
                                     lora->alpha, lora->dropout, fmt::join(lora->targets, ","));
  // Version 1 kept the targets as they were typed, with any commas and spaces between them.
  if (saved && saved->contains("--lora") &&
      words_of_list(saved->at("--lora")) == words_of_list(settings)) {
    return saved->at("--lora");
  }
  return settings;
}

}  // namespace

std::string fingerprint_of_data(const std::vector<TaskExample>& data, const nn::Head& head) {
  std::vector<Dim> numbers;
  const auto add = [&](const std::vector<Dim>& list) {
    numbers.push_back(std::ssize(list));
    numbers.insert(numbers.end(), list.begin(), list.end());
  };
  for (const TaskExample& example : data) {
    for (const EncodedText& input : example.inputs) {
      add(input.ids);
      add(input.types);
    }
    add(example.classes);
    for (const double number : example.numbers) numbers.push_back(std::bit_cast<Dim>(number));
  }
  return train::fingerprint(from_values(numbers)) + "; labels: " + train::fingerprint(head.labels);
}

std::string fingerprint_of_file(const std::string& path) {
  constexpr Dim block_bytes = 1 << 20;
  const InputFile file(path);
  std::string digest;
  for (Dim start = 0; start < file.size(); start += block_bytes) {
    digest += file.read(start, std::min(block_bytes, file.size() - start));
    digest = train::fingerprint(digest);
  }
  return digest;
}

const FinetuneRules& finetune_rules_of(const std::optional<Metadata>& saved) {
  return saved && saved->contains(finetune_rules_v1.weights_key) ? finetune_rules_v1
                                                                 : finetune_rules_v2;
}

// The keys are the command's flags, so that a refusal tells its user what to change.
Metadata finetune_identity(const train::FinetuneOptions& options, const nn::Pretrained& pretrained,
                           const std::optional<nn::Lora>& lora,
                           const std::vector<train::TokenExample>& data,
                           const std::optional<Metadata>& saved) {
  const FinetuneRules& rules = finetune_rules_of(saved);
  return {{"--lora", lora_settings(options.lora, saved)},
          {"--batches-per-step", std::to_string(options.batches_per_step)},
          {"--batch", std::to_string(options.batch)},
          {"--learning-rate", fmt::format("{}", options.learning_rate)},
          {"--precision", precision_setting(options.precision)},
          {"--seed", std::to_string(options.model.seed)},
          {"--steps", std::to_string(options.steps)},
          {"--weights", to_string(options.model.dtype)},
          {"the data", fingerprint_of_data(data)},
          {"the model's settings", fingerprint_of_settings(pretrained, lora)},
          {rules.weights_key, rules.fingerprint(pretrained.model<nn::Module>().parameters())}};
}

Metadata task_identity(const train::FinetuneOptions& options, const TaskJob& job,
                       const std::optional<nn::Lora>& lora) {
  // A new head follows from the seed, and its last bits from the CPU.
  const std::vector<std::string> fresh = job.pretrained.info().new_parameters;
  const NamedTensors stored = job.pretrained.model<nn::Module>().parameters().filter(
      [&](const NamedTensor& entry) { return std::ranges::count(fresh, entry.name) == 0; });
  return {{"--task", job.name},
          {"--problem", std::to_string(static_cast<int>(job.head.problem))},
          {"--lora", lora_settings(options.lora, std::nullopt)},
          {"--batch", std::to_string(options.batch)},
          {"--learning-rate", fmt::format("{}", options.learning_rate)},
          {"--precision", precision_setting(options.precision)},
          {"--seed", std::to_string(options.model.seed)},
          {"the steps, by --epochs or --steps", std::to_string(options.steps)},
          {"--weights", to_string(options.model.dtype)},
          {"the data", job.fingerprint},
          {"the model's settings", fingerprint_of_settings(job.pretrained, lora)},
          {"the model's weights", train::fingerprint(stored)}};
}

}  // namespace reel::detail
