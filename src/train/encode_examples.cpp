#include "train/encode_examples.hpp"

#include <algorithm>
#include <ostream>

#include "core/require.hpp"
#include "reel/nn/chat.hpp"
#include "train/chat_examples.hpp"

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

/// Cuts a table's examples to the context.
class FittedRows {
 public:
  FittedRows(const std::string& path, Dim context) : path_(path), context_(context) {}

  void add(Dim line, std::vector<TokenExample> of_row) {
    require(of_row.empty() || of_row[0].first_target <= context_,
            "{}, line {}: the prompt has {} tokens, over the context of {}", path_, line,
            of_row.empty() ? 0 : of_row[0].first_target, context_);
    const std::size_t before = examples_.size();
    Dim excess = 0;
    for (TokenExample& example : of_row) {
      excess = std::max(excess, std::ssize(example.ids) - (context_ + 1));
      Dim length = std::min(std::ssize(example.ids), context_ + 1);
      for (; !example.gaps.empty() && example.gaps.back().second >= length;
           example.gaps.pop_back()) {
        length = std::min(length, example.gaps.back().first);
      }
      example.ids.resize(length);
      if (length > example.first_target) examples_.push_back(std::move(example));
    }
    if (excess > 0) cut_.add(line, excess);
    if (examples_.size() == before) skipped_.add(line, 0);
  }

  std::vector<TokenExample> finish(std::ostream* warnings) {
    if (warnings != nullptr && cut_.rows > 0) {
      *warnings << fmt::format(
          "{}: {} of the completions were cut to the context of {} tokens, the first on line {}; "
          "that drops {} tokens\n",
          path_, cut_.rows, context_, cut_.first_line, cut_.tokens);
    }
    if (warnings != nullptr && skipped_.rows > 0 && !examples_.empty()) {
      *warnings << fmt::format(
          "{}: {} of the rows have no token to predict and are left out, the first on line {}\n",
          path_, skipped_.rows, skipped_.first_line);
    }
    return std::move(examples_);
  }

 private:
  const std::string& path_;
  Dim context_;
  std::vector<TokenExample> examples_;
  LostTokens cut_, skipped_;
};

std::vector<TokenExample> examples_in(const ExampleTexts& texts, const nn::Pretrained& pretrained,
                                      const Tokenizer& tokenizer, std::optional<Dim> taught,
                                      Dim context, std::ostream* warnings) {
  std::vector<Dim> ends = pretrained.end_tokens();
  if (taught) ends.push_back(*taught);
  FittedRows rows(texts.path, context);
  if (texts.rows) {
    for (const PromptAndCompletion& row : *texts.rows) {
      rows.add(row.line, {example_of(row, tokenizer, ends, taught)});
    }
  } else if (texts.chats) {
    const ChatTemplate chat_template = chat_template_of(pretrained.info(), tokenizer);
    bool has_answer = false;
    for (const ChatRow& row : *texts.chats) {
      std::vector<TokenExample> examples;
      try {
        examples = examples_of_chat(row, chat_template, ends);
      } catch (const Error& error) {
        refuse("{}, line {}: {}", texts.path, row.line, error.reason());
      }
      has_answer = has_answer || !examples.empty();
      rows.add(row.line, std::move(examples));
    }
    require(has_answer, "{} has no token to predict: no reply has the role 'assistant'",
            texts.path);
  } else if (texts.documents) {
    for (const std::string& document : *texts.documents) {
      if (document.empty()) continue;
      rows.add(0, windows_of(example_of({.completion = document}, tokenizer, ends, taught).ids,
                             context));
    }
  } else {
    return windows_of(tokenizer.encode(texts.text, with_special_names), context);
  }
  return rows.finish(warnings);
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
  const Dim usual = texts.rows || texts.chats ? longest : std::min(options.window, longest);
  const Dim context = options.context > 0 ? options.context : usual;

  std::vector<TokenExample> examples =
      examples_in(texts, pretrained, tokenizer, end_token, context, options.warnings);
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
