#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reel::detail {

/// What some bytes start with.
struct Character {
  enum class Kind { whole, cut, invalid };

  Kind kind;
  /// Of a fault, the bytes that could still have begun a character, and at least one.
  std::size_t size;
  char32_t code = 0;
};

/// `bytes` starts with one that is not ASCII.
Character first_wide_character(std::string_view bytes);

/// `bytes` is not empty.
inline Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  return lead < 0x80 ? Character{Character::Kind::whole, 1, lead} : first_wide_character(bytes);
}

/// `text` is UTF-8 and not empty.
Character last_character(std::string_view text);

inline bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }
std::size_t character_count(std::string_view text);
void append_utf8(std::string& text, char32_t code);

/// The offset of the first byte that is not UTF-8.
std::optional<std::size_t> find_invalid_utf8(std::string_view bytes);
/// Throws with that offset, and `whose`, such as " of the second text", if there is such a byte.
void require_utf8(std::string_view bytes, std::string_view whose = "");

/// Unicode's White_Space.
bool is_white_space(char32_t code);
/// `\w` in Unicode's regular expressions.
bool is_word_character(char32_t code);

/// The general category, such as "Lu".
std::string_view category_of(char32_t code);

enum class NormalForm { nfc, nfd, nfkc, nfkd };

/// A character of a text's normal form.
struct NormalCharacter {
  char32_t code;
  int combining_class;
  /// How many of the text's characters it uses up. Of a decomposition, only the first part uses
  /// any. Hugging Face aligns the two texts by these counts.
  int uses;
};

/// Replaces `characters` with the normal form of `text`.
void to_normal_form(std::string_view text, NormalForm form,
                    std::vector<NormalCharacter>& characters);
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
