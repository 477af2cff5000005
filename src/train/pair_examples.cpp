#include "train/pair_examples.hpp"

#include <algorithm>
#include <ostream>

#include "core/require.hpp"
#include "train/text_table.hpp"

namespace reel::detail {

std::vector<train::TokenExample> read_pair_examples(const std::string& path,
                                                    const nn::Pretrained& pretrained,
                                                    const Tokenizer& tokenizer,
                                                    const train::ReadExamplesOptions& options) {
  const nn::TransformerOptions& model = pretrained.model<nn::Transformer>().options();
  const Dim context = options.context != 0 ? options.context : pretrained.context_length();
  require(context >= 4, "context must be at least 4, not {}", context);
  require(model.max_length == 0 || context <= model.max_length,
          "a context of {} is over the model's {} tokens", context, model.max_length);
  const train::Table table = read_under_title(path, "source prompt", "target completion");
  const bool has_prompts = table.has("completion") && !table.has("target");
  const std::vector<std::string> sources = table.texts(has_prompts ? "prompt" : "source");
  const std::vector<std::string> targets = table.texts(has_prompts ? "completion" : "target");
  std::vector<Dim> cut_lines;
  const auto tokens_of = [&](const std::string& text, Dim line) {
    std::vector<Dim> ids = tokenizer.encode(text, {.match_special = true});
    if (std::ssize(ids) > context) {
      ids = tokenizer.tokenize({text}, {.max_length = context, .match_special = true}).ids;
      if (cut_lines.empty() || cut_lines.back() != line) cut_lines.push_back(line);
    }
    require(std::ranges::all_of(ids, [&](Dim id) { return id < model.vocab; }),
            "{}, line {}: it has a token that the tokenizer knows and the model does not", path,
            line);
    return ids;
  };
  const std::vector<Dim> ends = pretrained.end_tokens();
  std::vector<train::TokenExample> examples;
  for (Dim row = 0; row < table.size(); ++row) {
    std::vector<Dim> ids = tokens_of(targets[row], table.line(row));
    // Most of these tokenizers end each text themselves.
    if (!ends.empty() && std::ssize(ids) < context &&
        (ids.empty() || std::ranges::count(ends, ids.back()) == 0)) {
      ids.push_back(ends.front());
    }
    ids.insert(ids.begin(), pretrained.start_token().value_or(0));
    examples.push_back({.ids = std::move(ids), .source = tokens_of(sources[row], table.line(row))});
  }
  require(!examples.empty(), "{} has no rows", path);
  if (options.warnings != nullptr && !cut_lines.empty()) {
    *options.warnings << fmt::format(
        "{}: {} of the rows were cut to the context of {} tokens, the first on line {}\n", path,
        cut_lines.size(), context, cut_lines[0]);
  }
  return examples;
}

}  // namespace reel::detail
