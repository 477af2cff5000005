// How version 1 fine-tuned, for the runs that it started. Nothing here may change its results.
#include <algorithm>
#include <sstream>

#include "core/require.hpp"
#include "io/json.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"
#include "reel/train/fingerprint.hpp"
#include "text/files/version1.hpp"
#include "train/encode_examples.hpp"
#include "train/finetune_rules.hpp"

namespace reel::detail {
namespace {

constexpr const char* json_blanks = " \t\r\n";

/// Version 1 knew no CSV or TSV, and took them as plain text.
bool is_json_lines_v1(const std::string& path, std::string_view text) {
  if (path.ends_with(".jsonl") || path.ends_with(".ndjson") || path.ends_with(".json")) return true;
  text.remove_prefix(std::min(text.find_first_not_of(json_blanks), text.size()));
  const auto first = Json::parse(text.substr(0, text.find('\n')), nullptr, false);
  return first.contains("prompt") || first.contains("completion");
}

std::vector<PromptAndCompletion> rows_v1(const std::string& path, const std::string& text) {
  std::vector<PromptAndCompletion> rows;
  std::istringstream stream(text);
  Dim number = 0;
  for (const std::string& line : read_lines(stream, path)) {
    ++number;
    if (line.find_first_not_of(json_blanks) == std::string::npos) continue;
    const auto row = Json::parse(line, nullptr, false);
    const auto cell = [&](const char* key) {
      require(row.contains(key) && row[key].is_string(),
              "{}, line {}: this is no JSON object with a string named \"{}\"", path, number, key);
      return row[key].get<std::string>();
    };
    rows.push_back({number, cell("prompt"), cell("completion")});
  }
  return rows;
}

/// Version 1 taught the first of the model's end tokens.
std::vector<train::TokenExample> read_v1(const std::string& path, const nn::Pretrained& pretrained,
                                         const Tokenizer& tokenizer,
                                         const train::ReadExamplesOptions& options) {
  ExampleTexts texts{.path = path, .text = read_text(path)};
  if (is_json_lines_v1(path, texts.text)) texts.rows = rows_v1(path, texts.text);
  const std::vector<Dim> ends = pretrained.end_tokens();
  return encode_examples(texts, pretrained, tokenizer,
                         ends.empty() ? std::nullopt : std::optional(ends.front()), options);
}

/// Version 1 padded a batch. Padding comes after the real tokens, which never see it.
Tensor summed_loss_v1(const nn::LanguageModel& model, std::span<const train::TokenExample> examples,
                      const nn::Pass& pass) {
  Dim width = 0;
  for (const train::TokenExample& example : examples)
    width = std::max(width, std::ssize(example.ids) - 1);
  const CrossEntropyOptions options{.reduction = Reduction::sum};
  std::vector<Dim> ids(examples.size() * width, 0);
  std::vector<Dim> targets(ids.size(), options.ignore_index);
  Dim row = 0;
  for (const auto& [tokens, first, gaps, source] : examples) {
    std::copy(tokens.begin(), tokens.end() - 1, ids.begin() + row);
    std::copy(tokens.begin() + first, tokens.end(), targets.begin() + row + first - 1);
    row += width;
  }
  const auto batch_of = [&](const std::vector<Dim>& values) {
    return to_device(from_values(values, {-1, width}), model.scope().options().device);
  };
  return model.loss(batch_of(ids), batch_of(targets), pass, {}, options);
}

/// Version 1 knew the weights by the first 64 values of each.
std::string fingerprint_v1(const NamedTensors& weights) {
  std::vector<Tensor> samples;
  for (const NamedTensor& entry : weights) {
    samples.push_back(cast(slice(flatten(detach(entry.tensor)), 0, 0, 64), DType::f32));
  }
  return train::fingerprint(concat(samples, 0));
}

}  // namespace

constinit const FinetuneRules finetune_rules_v1{true,           load_tokenizer_v1, read_v1,
                                                summed_loss_v1, "the model",       fingerprint_v1};

}  // namespace reel::detail
