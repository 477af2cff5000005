// The Precompiled normalizer: SentencePiece's table of replacements, as a double-array trie.
#include <array>
#include <cstdint>

#include "core/require.hpp"
#include "text/stages/stages.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t longest_replacement = 256;
constexpr std::string_view base64_digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  std::uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t value = base64_digits.find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    bits = (bits & 0xFFU) << 6 | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

std::uint32_t little_endian_u32(std::string_view bytes) {
  std::uint32_t value = 0;
  for (int i = 3; i >= 0; --i) value = value << 8 | static_cast<unsigned char>(bytes[i]);
  return value;
}

class CharacterMap {
 public:
  /// `trie` is a whole number of units. `replacements` holds strings that each end with a zero.
  CharacterMap(std::string_view trie, std::string_view replacements) : replacements_(replacements) {
    for (; !trie.empty(); trie.remove_prefix(4)) units_.push_back(little_endian_u32(trie));
    for (char byte = ' '; byte <= '~'; ++byte) {
      is_plain_[static_cast<unsigned char>(byte)] = !place_of({&byte, 1});
    }
  }

  /// Hugging Face replaces a short grapheme whole if any start of it is in the table, and otherwise
  /// goes by characters.
  void operator()(std::string_view text, Rewriter& out) const {
    while (!text.empty()) {
      const std::string_view plain = plain_start(text);
      out.keep(plain);
      text.remove_prefix(plain.size());
      if (text.empty()) return;
      std::string_view grapheme = text.substr(0, first_grapheme_size(text));
      text.remove_prefix(grapheme.size());
      if (grapheme.size() < 6 && replace(grapheme, out)) continue;
      while (!grapheme.empty()) {
        const std::string_view character = grapheme.substr(0, first_character(grapheme).size);
        if (!replace(character, out)) out.keep(character);
        grapheme.remove_prefix(character.size());
      }
    }
  }

 private:
  /// The printable ASCII characters that start `text`, are graphemes and are not in the table.
  std::string_view plain_start(std::string_view text) const {
    std::size_t size = 0;
    while (size < text.size() && is_plain_[static_cast<unsigned char>(text[size])]) ++size;
    const bool may_take_mark = size > 0 && size < text.size();
    return text.substr(0, may_take_mark ? size - 1 : size);
  }

  /// Each new character stands for the old one in its place, or else for the last.
  bool replace(std::string_view old, Rewriter& out) const {
    const std::optional<std::size_t> place = place_of(old);
    if (!place) return false;
    for (std::string_view rest = replacement_at(*place); !rest.empty();) {
      const std::size_t size = first_character(rest).size;
      out.insert(rest.substr(0, size), old);
      rest.remove_prefix(size);
      if (first_character(old).size < old.size()) old.remove_prefix(first_character(old).size);
    }
    return true;
  }

  /// A unit out of range has a label that no byte matches, and a value beyond any replacement.
  std::uint32_t unit_at(std::size_t place) const {
    return place < units_.size() ? units_[place] : UINT32_MAX;
  }

  static std::uint32_t offset(std::uint32_t unit) { return unit >> 10 << ((unit & 0x200U) >> 6); }

  /// Where the replacement lies of the shortest key that `text` starts with.
  std::optional<std::size_t> place_of(std::string_view text) const {
    std::size_t node = offset(unit_at(0));
    for (const unsigned char byte : text) {
      node ^= byte;
      const std::uint32_t unit = unit_at(node);
      if (byte == 0 || (unit & 0x800000FFU) != byte) break;
      node ^= offset(unit);
      if ((unit & 0x100U) != 0) return unit_at(node) & 0x7FFFFFFFU;
    }
    return std::nullopt;
  }

  std::string_view replacement_at(std::size_t start) const {
    require(start < replacements_.size(), "the tokenizer's precompiled_charsmap is damaged");
    const std::string_view text = replacements_.c_str() + start;
    require(text.size() <= longest_replacement && !find_invalid_utf8(text),
            "the tokenizer's precompiled_charsmap is damaged");
    return text;
  }

  std::vector<std::uint32_t> units_;
  std::string replacements_;
  std::array<bool, 256> is_plain_{};
};

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text;
  std::uint32_t bits = 0;
  int count = 0;
  for (const unsigned char byte : bytes) {
    bits = (bits & 0xFFU) << 8 | byte;
    for (count += 8; count >= 6; count -= 6) text += base64_digits[bits >> (count - 6) & 63];
  }
  if (count > 0) text += base64_digits[bits << (6 - count) & 63];
  return text.append((4 - text.size() % 4) % 4, '=');
}

// The blob is the trie's size in bytes, the trie, and the replacements.
Normalizer read_precompiled(const Settings& step) {
  constexpr const char* key = "precompiled_charsmap";
  const std::string bytes = from_base64(step.text(key)).value_or("");
  const std::string_view blob = bytes;
  const std::size_t size = blob.size() >= 4 ? little_endian_u32(blob) : 0;
  step.expect(size > 0 && size % 4 == 0 && size <= blob.size() - 4, key,
              "which is not SentencePiece's table in base 64");
  return CharacterMap(blob.substr(4, size), blob.substr(4 + size));
}

}  // namespace reel::detail
