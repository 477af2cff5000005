#include "reel/train/token_examples.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "reel/io.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/train/table.hpp"
#include "train/encode_examples.hpp"
#include "train/pair_examples.hpp"
#include "train/table_cells.hpp"

namespace reel::train {

using namespace reel::detail;

namespace {

void read_rows(ExampleTexts& texts) {
  const std::vector<std::string> pair{"prompt", "completion"};
  // Other rows may stand above a header that has both.
  const bool has_pair = has_header(texts.text, pair);
  const Table table = Table::parse(texts.text, texts.path,
                                   {.columns = has_pair ? pair : std::vector<std::string>()});
  if (table.has("completion") || !(table.has("messages") || table.has("text"))) {
    require(table.has("prompt") || table.has("completion"),
            "'{}' has no column 'prompt' and 'completion', 'messages' or 'text', only {}",
            texts.path, listed(table.columns()));
    std::vector<std::string> prompts = table.texts("prompt");
    std::vector<std::string> completions = table.texts("completion");
    auto& rows = texts.rows.emplace();
    for (Dim row = 0; row < table.size(); ++row) {
      rows.push_back({table.line(row), std::move(prompts[row]), std::move(completions[row])});
    }
  } else if (table.has("messages")) {
    std::vector<std::string> messages = table.raw("messages");
    const std::vector<std::string> tools = table.raw("tools");
    const std::vector<std::string> variables = table.raw("chat_template_kwargs");
    auto& chats = texts.chats.emplace();
    for (Dim row = 0; row < table.size(); ++row) {
      chats.push_back({table.line(row), std::move(messages[row]), tools[row], variables[row]});
    }
  } else {
    texts.documents = table.texts("text");
  }
}

/// The target after each token but the last, or `ignored`.
std::vector<Dim> targets_of(const TokenExample& example, Dim ignored) {
  const Dim length = std::ssize(example.ids);
  require(
      example.first_target >= 1 && example.first_target < length,
      "an example of {} tokens has no target from its first_target {}, which must be at least 1",
      length, example.first_target);
  std::vector<Dim> targets(example.ids.begin() + 1, example.ids.end());
  std::fill_n(targets.begin(), example.first_target - 1, ignored);
  Dim previous = example.first_target;
  for (const auto& [first, end] : example.gaps) {
    require(previous <= first && first <= end && end < length,
            "an example's gaps must be in order, from its first_target to before its last token");
    std::fill_n(targets.begin() + first - 1, end - first, ignored);
    previous = end;
  }
  return targets;
}

/// [rows, the longest], or [rows, 1] if all are empty.
Tensor padded_rows(const Sequences& rows, Dim padding, Device device) {
  std::size_t width = 1;
  for (const std::vector<Dim>& row : rows) width = std::max(width, row.size());
  std::vector<Dim> values(rows.size() * width, padding);
  for (std::size_t i = 0; i < rows.size(); ++i) std::ranges::copy(rows[i], &values[i * width]);
  return to_device(from_values(values, {std::ssize(rows), -1}), device);
}

}  // namespace

std::vector<TokenExample> read_examples(const std::string& path, const nn::Pretrained& pretrained,
                                        const Tokenizer& tokenizer,
                                        const ReadExamplesOptions& options, Where where) {
  const Frame frame("read_examples", where);
  if (pretrained.start_token()) return read_pair_examples(path, pretrained, tokenizer, options);
  const std::vector<std::string> columns{"prompt", "completion"};
  const bool is_named_as_table = is_table("", path, columns);
  ExampleTexts texts{.path = path,
                     .text = is_named_as_table ? read_text_within(path, detail::largest_table_bytes)
                                               : read_text(path)};
  if (is_table(texts.text, path, columns)) read_rows(texts);
  return encode_examples(texts, pretrained, tokenizer, taught_end_token(pretrained, tokenizer),
                         options);
}

Dim count_targets(std::span<const TokenExample> examples) {
  Dim count = 0;
  for (const TokenExample& example : examples) {
    count += std::ssize(example.ids) - example.first_target;
    for (const auto& [first, end] : example.gaps) count -= end - first;
  }
  return count;
}

Tensor summed_loss(const nn::LanguageModel& model, std::span<const TokenExample> examples,
                   const nn::Pass& pass, Where where) {
  const Frame frame("summed_loss", where);
  require(!examples.empty(), "there is no example");
  const CrossEntropyOptions options{.reduction = Reduction::sum};
  std::vector<Dim> ids, targets, boundaries{0};
  bool is_even = true;
  for (const TokenExample& example : examples) {
    const std::vector<Dim> own = targets_of(example, options.ignore_index);
    require(example.source.empty(), "an example has a source, which only an encoder-decoder reads");
    is_even = is_even && example.ids.size() == examples[0].ids.size();
    ids.insert(ids.end(), example.ids.begin(), example.ids.end() - 1);
    targets.insert(targets.end(), own.begin(), own.end());
    boundaries.push_back(std::ssize(ids));
  }
  const Device device = model.scope().options().device;
  const Shape shape{is_even ? std::ssize(examples) : 1, -1};
  return model.loss(to_device(from_values(ids, shape), device),
                    to_device(from_values(targets, shape), device), pass,
                    {.boundaries = is_even ? Tensor() : to_device(from_values(boundaries), device)},
                    options);
}

// The targets' padding comes after the real tokens, which never see it.
Tensor summed_loss(const nn::Transformer& model, std::span<const TokenExample> examples,
                   const nn::Pass& pass, Where where) {
  const Frame frame("summed_loss", where);
  require(!examples.empty(), "there is no example");
  const CrossEntropyOptions options{.reduction = Reduction::sum};
  Sequences sources, real, ids, targets;
  for (const TokenExample& example : examples) {
    targets.push_back(targets_of(example, options.ignore_index));
    ids.emplace_back(example.ids.begin(), example.ids.end() - 1);
    sources.push_back(example.source);
    real.emplace_back(example.source.size(), 1);
  }
  const Device device = model.scope().options().device;
  return model.loss(padded_rows(sources, 0, device), padded_rows(ids, 0, device),
                    padded_rows(targets, options.ignore_index, device), pass,
                    {.source = cast(padded_rows(real, 0, device), DType::boolean)}, options);
}

}  // namespace reel::train
