#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reel::detail {

/// What some bytes start with.
struct Character {
  enum class Kind { whole, cut, invalid };

  Kind kind;
  /// Of a fault, the bytes that could still have begun a character, and at least one.
  std::size_t size;
  char32_t code = 0;
};

/// `bytes` is not empty.
Character first_character(std::string_view bytes);
/// `text` is UTF-8 and not empty.
Character last_character(std::string_view text);

/// The offset of the first byte that is not UTF-8.
std::optional<std::size_t> find_invalid_utf8(std::string_view bytes);

/// Unicode's White_Space.
bool is_white_space(char32_t code);
/// `\w` in Unicode's regular expressions.
bool is_word_character(char32_t code);

/// The general category, such as "Lu".
std::string_view category_of(char32_t code);

enum class NormalForm { nfc, nfd, nfkc, nfkd };

/// True only of texts that no `to_normal_form` would change, though not of all of them.
bool is_surely_normal(std::string_view text, NormalForm form);
std::string to_normal_form(std::string_view text, NormalForm form);
/// Each character alone, so a final sigma is like any other.
std::string to_lower_case(std::string_view text);

/// The bytes of the first extended grapheme cluster of `text`, which is UTF-8 and not empty.
std::size_t first_grapheme_size(std::string_view text);

std::string_view without_first_spaces(std::string_view text);
std::string_view without_last_spaces(std::string_view text);

/// `from` is not empty.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Byte-level vocabularies write each byte as one printable character.
std::string spell_bytes(std::string_view bytes);
/// Nothing if one of the characters stands for no byte.
std::optional<std::string> bytes_spelt_by(std::string_view token);

}  // namespace reel::detail
