// The Precompiled normalizer: SentencePiece's table of replacements, as a double-array trie.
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

/// A cell of the double array. A key's next byte leads to its cell by XOR.
struct TrieCell {
  /// A cell that holds a key's value has the top bit set, and stands for no byte.
  bool stands_for(unsigned char byte) const { return bits >> 31 == 0 && (bits & 0xFFU) == byte; }
  bool ends_key() const { return (bits >> 8 & 1) != 0; }
  /// Leads by XOR to the cell with the key's value, around which the children lie.
  std::uint32_t jump() const { return (bits >> 10) * ((bits >> 9 & 1) != 0 ? 256 : 1); }
  std::uint32_t value() const { return bits & INT32_MAX; }

  std::uint32_t bits = 0;
};

/// To give the ids of `tokenizers`, and not SentencePiece's, a key reaches beyond one character
/// only at the start of a grapheme of up to so many bytes. It then replaces all of that grapheme.
constexpr std::size_t longest_joint_grapheme = 5;

class CharacterMap {
 public:
  /// `trie` is a whole number of cells. `replacements` holds strings that each end with a zero.
  CharacterMap(std::string_view trie, std::string_view replacements) : replacements_(replacements) {
    for (; !trie.empty(); trie.remove_prefix(4)) cells_.push_back({little_endian_u32(trie)});
  }

  /// Keys are rare and graphemes are slow to find, so the table is asked first.
  void operator()(std::string_view text, Rewriter& out) const {
    std::size_t written = 0;
    std::size_t grapheme_start = 0;
    for (std::size_t place = 0, size = 0; place < text.size(); place += size) {
      const std::string_view rest = text.substr(place);
      size = first_character(rest).size;
      const std::optional<Entry> entry = first_key(rest.substr(0, longest_joint_grapheme));
      if (!entry) continue;
      while (grapheme_start < place) {
        grapheme_start += first_grapheme_size(text.substr(grapheme_start));
      }
      const std::size_t grapheme = grapheme_start == place ? first_grapheme_size(rest) : size;
      const std::size_t reach = grapheme <= longest_joint_grapheme ? grapheme : size;
      if (entry->key_size > reach) continue;
      size = reach;
      out.keep(text.substr(written, place - written));
      write(replacement_at(entry->replacement), rest.substr(0, size), out);
      written = place + size;
    }
    out.keep(text.substr(written));
  }

 private:
  struct Entry {
    std::size_t key_size;
    std::size_t replacement;
  };

  /// Each new character stands for the old one in its place, or else for the last.
  static void write(std::string_view replacement, std::string_view old, Rewriter& out) {
    while (!replacement.empty()) {
      const std::size_t size = first_character(replacement).size;
      out.insert(replacement.substr(0, size), old);
      replacement.remove_prefix(size);
      if (first_character(old).size < old.size()) old.remove_prefix(first_character(old).size);
    }
  }

  /// A cell out of range stands for no byte, and has a value beyond any replacement.
  TrieCell cell(std::size_t place) const {
    return place < cells_.size() ? cells_[place] : TrieCell{UINT32_MAX};
  }

  /// The shortest key that `text` starts with. No key has a zero byte.
  std::optional<Entry> first_key(std::string_view text) const {
    std::size_t base = cell(0).jump();
    for (std::size_t size = 0; size < text.size() && text[size] != '\0'; ++size) {
      const auto byte = static_cast<unsigned char>(text[size]);
      const TrieCell next = cell(base ^ byte);
      if (!next.stands_for(byte)) break;
      base ^= byte ^ next.jump();
      if (next.ends_key()) return Entry{size + 1, cell(base).value()};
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

  std::vector<TrieCell> cells_;
  std::string replacements_;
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
