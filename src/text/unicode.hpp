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

std::string to_nfc(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Byte-level vocabularies write each byte as one printable character.
std::string spell_bytes(std::string_view bytes);
/// Nothing if one of the characters stands for no byte.
std::optional<std::string> bytes_spelt_by(std::string_view token);

}  // namespace reel::detail
