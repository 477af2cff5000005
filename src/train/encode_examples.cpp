#include "train/encode_examples.hpp"

#include <algorithm>
#include <ostream>

#include "core/require.hpp"

namespace reel::detail {
namespace {

using train::TokenExample;

/// As in Hugging Face's tokenizers, a special token's name in a text stands for that token.
constexpr EncodeOptions with_special_names{.match_special = true};

/// Windows share their edges, so that every token but the first is a target once.
std::vector<TokenExample> windows_of(const std::vector<Dim>& ids, Dim window) {
  std::vector<TokenExample> examples;
  const Dim count = std::ssize(ids);
  for (Dim start = 0; start + 1 < count; start += window) {
    examples.push_back({{ids.begin() + start, ids.begin() + std::min(start + window + 1, count)}});
  }
  return examples;
}

/// The two are encoded as one text. A token that spans their border belongs to the completion.
/// `ends` are the tokens that end a text, and `taught` is the one to add.
TokenExample example_of(const PromptAndCompletion& row, const Tokenizer& tokenizer,
                        const std::vector<Dim>& ends, std::optional<Dim> taught) {
  const std::vector<Dim> given = tokenizer.encode(row.prompt, with_special_names);
  std::vector<Dim> ids = tokenizer.encode(row.prompt + row.completion, with_special_names);
  const Dim first =
      std::mismatch(ids.begin(), ids.end(), given.begin(), given.end()).first - ids.begin();
  if (taught) {
    if (first == std::ssize(ids) || std::count(ends.begin(), ends.end(), ids.back()) == 0) {
      ids.push_back(*taught);
    }
    // A first token needs one to follow: the same that generation from an empty prompt gets.
    if (first == 0) ids.insert(ids.begin(), ends.front());
  }
  return {std::move(ids), std::max<Dim>(first, 1)};
}

/// Counts the rows that lost something, for one warning about them all.
struct LostTokens {
  Dim rows = 0;
  Dim first_line = 0;
  Dim tokens = 0;

  void add(Dim line, Dim count) {
    if (rows++ == 0) first_line = line;
    tokens += count;
  }
};

std::vector<TokenExample> completions_of(const std::string& path,
                                         const std::vector<PromptAndCompletion>& rows,
                                         const Tokenizer& tokenizer, std::vector<Dim> ends,
                                         std::optional<Dim> taught, Dim context,
                                         std::ostream* warnings) {
  if (taught) ends.push_back(*taught);
  std::vector<TokenExample> examples;
  LostTokens cut;
  LostTokens skipped;
  for (const PromptAndCompletion& row : rows) {
    TokenExample example = example_of(row, tokenizer, ends, taught);
    require(example.first_target <= context,
            "{}, line {}: the prompt has {} tokens, over the context of {}", path, row.line,
            example.first_target, context);
    if (const Dim excess = std::ssize(example.ids) - (context + 1); excess > 0) {
      example.ids.resize(context + 1);
      cut.add(row.line, excess);
    }
    if (std::ssize(example.ids) > example.first_target) {
      examples.push_back(std::move(example));
    } else {
      skipped.add(row.line, 0);
    }
  }
  if (warnings != nullptr && cut.rows > 0) {
    *warnings << fmt::format(
        "{}: {} of the completions were cut to the context of {} tokens, the first on line {}; "
        "that drops {} tokens\n",
        path, cut.rows, context, cut.first_line, cut.tokens);
  }
  if (warnings != nullptr && skipped.rows > 0 && !examples.empty()) {
    *warnings << fmt::format(
        "{}: {} of the rows have no token to predict and are left out, the first on line {}\n",
        path, skipped.rows, skipped.first_line);
  }
  return examples;
}

}  // namespace

std::optional<Dim> taught_end_token(const nn::Pretrained& pretrained, const Tokenizer& tokenizer) {
  const std::optional<Dim> own = tokenizer.end_token();
  if (own && *own < pretrained.model().options().vocab) return own;
  const std::vector<Dim> ends = pretrained.end_tokens();
  return ends.empty() ? std::nullopt : std::optional(ends.front());
}

std::vector<TokenExample> encode_examples(const ExampleTexts& texts,
                                          const nn::Pretrained& pretrained,
                                          const Tokenizer& tokenizer, std::optional<Dim> end_token,
                                          const train::ReadExamplesOptions& options) {
  const Dim longest = pretrained.context_length();
  require(options.context >= 0, "context must not be negative, but is {}", options.context);
  require(options.window > 0, "window must be positive, not {}", options.window);
  require(options.context <= longest, "a context of {} is over the model's {} tokens",
          options.context, longest);
  const Dim usual = texts.rows ? longest : std::min(options.window, longest);
  const Dim context = options.context > 0 ? options.context : usual;

  std::vector<TokenExample> examples =
      texts.rows ? completions_of(texts.path, *texts.rows, tokenizer, pretrained.end_tokens(),
                                  end_token, context, options.warnings)
                 : windows_of(tokenizer.encode(texts.text, with_special_names), context);
  require(!examples.empty(), "{} is too short: it has no token to predict", texts.path);
  for (const TokenExample& example : examples) {
    const Dim highest = *std::max_element(example.ids.begin(), example.ids.end());
    if (highest < pretrained.model().options().vocab) continue;
    refuse("{} has the token {}, which the tokenizer knows and the model does not", texts.path,
           tokenizer.token(highest));
  }
  return examples;
}

}  // namespace reel::detail
