#include "reel/train/token_examples.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "reel/io.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/train/table.hpp"
#include "train/encode_examples.hpp"

namespace reel::train {

using namespace reel::detail;

std::vector<TokenExample> read_examples(const std::string& path, const nn::Pretrained& pretrained,
                                        const Tokenizer& tokenizer,
                                        const ReadExamplesOptions& options, Where where) {
  const Frame frame("read_examples", where);
  ExampleTexts texts{.path = path, .text = read_text(path)};
  const std::vector<std::string> columns{"prompt", "completion"};
  if (is_table(texts.text, path, columns)) {
    const Table table = Table::parse(texts.text, path, {.columns = columns});
    std::vector<std::string> prompts = table.texts("prompt");
    std::vector<std::string> completions = table.texts("completion");
    auto& rows = texts.rows.emplace();
    for (Dim row = 0; row < table.size(); ++row) {
      rows.push_back({table.line(row), std::move(prompts[row]), std::move(completions[row])});
    }
  }
  return encode_examples(texts, pretrained, tokenizer, taught_end_token(pretrained, tokenizer),
                         options);
}

Dim count_targets(std::span<const TokenExample> examples) {
  Dim count = 0;
  for (const TokenExample& example : examples) {
    count += std::ssize(example.ids) - example.first_target;
  }
  return count;
}

// Padding comes after the real tokens, which never see it, so no mask is needed.
Tensor summed_loss(const nn::LanguageModel& model, std::span<const TokenExample> examples,
                   const nn::Pass& pass, Where where) {
  const Frame frame("summed_loss", where);
  require(!examples.empty(), "there is no example");
  Dim width = 0;
  for (const auto& [tokens, first] : examples) {
    require(first >= 1 && first < std::ssize(tokens),
            "an example of {} tokens has no target from its first_target {}, which must be at "
            "least 1",
            tokens.size(), first);
    width = std::max(width, std::ssize(tokens) - 1);
  }
  const CrossEntropyOptions options{.reduction = Reduction::sum};
  std::vector<Dim> ids(examples.size() * width, 0);
  std::vector<Dim> targets(ids.size(), options.ignore_index);
  Dim row = 0;
  for (const auto& [tokens, first] : examples) {
    std::copy(tokens.begin(), tokens.end() - 1, ids.begin() + row);
    std::copy(tokens.begin() + first, tokens.end(), targets.begin() + row + first - 1);
    row += width;
  }
  const auto batch_of = [&](const std::vector<Dim>& values) {
    return to_device(from_values(values, {-1, width}), model.scope().options().device);
  };
  return model.loss(batch_of(ids), batch_of(targets), pass, {}, options);
}

}  // namespace reel::train
