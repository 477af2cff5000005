#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reel/shape.hpp"

// What `Tokenizer::tokenize` takes and gives.
namespace reel {

/// A text, a pair of texts such as `{question, context}`, or a text that is already cut into
/// words. It refers to its strings, which must outlive it.
class TextInput {
 public:
  /// One text, or one of a pair.
  struct Text {
    template <std::convertible_to<std::string_view> String>
    Text(const String& text) : whole(text) {}
    Text(const std::vector<std::string>& list) : words(list) {}

    std::string_view whole{};
    std::optional<std::span<const std::string>> words{};
  };

  template <std::convertible_to<Text> One>
  TextInput(const One& text) : first(text) {}
  TextInput(const Text& first_text, const Text& second_text)
      : first(first_text), second(second_text) {}

  Text first;
  std::optional<Text> second{};
};

/// Which text of a pair loses tokens.
enum class Truncation { longest_first, only_first, only_second };

enum class TextSide { left, right };

struct TokenizeOptions {
  /// The most tokens in a result, with those that are added around the texts.
  std::optional<Dim> max_length{};
  Truncation truncation = Truncation::longest_first;
  /// The end that is cut off. By default the folder's `truncation_side`, or else the right.
  std::optional<TextSide> truncation_side{};
  /// The tokens that a window shares with the one before. Only `windows` uses it.
  Dim stride = 0;
  /// Fill `EncodedText::origins`.
  bool origins = false;
  // As in EncodeOptions.
  bool match_special = false;
  bool add_special = true;
};

/// Where a token came from. One that was added around the texts has the default values.
struct TokenOrigin {
  /// 0, or 1 for the second text of a pair.
  Dim text = -1;
  /// The place of its word in that text, as the tokenizer or the caller cut it.
  Dim word = -1;
  // Its offsets, in bytes of the text as it was given. If that was a list of words, of its word.
  Dim begin = 0;
  Dim end = 0;

  bool operator==(const TokenOrigin&) const = default;
};

/// A model's input, with an entry for each token.
struct EncodedText {
  std::vector<Dim> ids{};
  /// The token type ids, such as BERT's 0 for the first text and 1 for the second.
  std::vector<Dim> types{};
  /// Empty unless the options ask for it.
  std::vector<TokenOrigin> origins{};
  /// The tokens of the input that are not here, because of `max_length`.
  Dim truncated = 0;

  bool operator==(const EncodedText&) const = default;
};

}  // namespace reel
