#include "text/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/require.hpp"

namespace reel::detail {
namespace {

/// Bytes that Latin-1 prints stand for themselves, and the 68 others take U+0100 onwards.
struct ByteAlphabet {
  constexpr ByteAlphabet() {
    bytes.fill(-1);
    char32_t spare = 0x100;
    for (int byte = 0; byte < 256; ++byte) {
      const bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      codes[byte] = prints ? byte : spare++;
      bytes[codes[byte]] = byte;
    }
  }

  std::array<char32_t, 256> codes{};
  std::array<int, 256 + 68> bytes{};
};
constexpr ByteAlphabet alphabet;

/// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(std::vector<NormalCharacter>& characters) {
  const auto is_mark = [](const NormalCharacter& each) { return each.combining_class != 0; };
  const auto is_lower = [](const NormalCharacter& a, const NormalCharacter& b) {
    return a.combining_class < b.combining_class;
  };
  for (auto end = characters.begin(); end != characters.end();) {
    const auto start = std::find_if(end, characters.end(), is_mark);
    end = std::find_if_not(start, characters.end(), is_mark);
    if (!std::is_sorted(start, end, is_lower)) std::stable_sort(start, end, is_lower);
  }
}

/// Replaces `starter` with its composition with `next`, if there is one.
bool compose_pair(NormalCharacter& starter, const NormalCharacter& next) {
  // Nothing in these ranges, which have Cyrillic, kana and Han, joins the character before it.
  const bool stands_alone = next.combining_class == 0 &&
                            (next.code < 0x900 || (next.code > 0x2000 && next.code < 0x10000));
  // utf8proc 2.8 would drop U+11A7 after a Hangul syllable.
  if (stands_alone || next.code == 0x11A7) return false;
  std::array pair{static_cast<utf8proc_int32_t>(starter.code),
                  static_cast<utf8proc_int32_t>(next.code)};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  if (utf8proc_normalize_utf32(pair.data(), pair.size(), options) != 1) return false;
  starter.code = pair[0];
  starter.uses += next.uses;
  return true;
}

void compose_characters(std::vector<NormalCharacter>& characters) {
  NormalCharacter* starter = nullptr;
  NormalCharacter* end = characters.data();
  for (const NormalCharacter next : characters) {
    const bool reaches_starter =
        starter != nullptr &&
        (starter == end - 1 || end[-1].combining_class < next.combining_class);
    if (reaches_starter && compose_pair(*starter, next)) continue;
    if (next.combining_class == 0) starter = end;
    *end++ = next;
  }
  characters.resize(end - characters.data());
}

}  // namespace

// utf8proc tells neither how long a fault is, nor whether more bytes could mend it.
Character first_wide_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4) return {Character::Kind::invalid, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and numbers beyond Unicode.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == bytes.size()) return {Character::Kind::cut, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Character::Kind::invalid, i};
    code = code << 6 | (byte & 0x3FU);
  }
  return {Character::Kind::whole, size, code};
}

Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (!starts_character(text[start])) --start;
  return first_character(text.substr(start));
}

std::size_t character_count(std::string_view text) {
  return std::count_if(text.begin(), text.end(), starts_character);
}

void append_utf8(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(code, bytes.data());
  for (int i = 0; i < size; ++i) text += static_cast<char>(bytes[i]);
}

std::optional<std::size_t> find_invalid_utf8(std::string_view bytes) {
  for (std::size_t place = 0; place < bytes.size();) {
    const Character next = first_character(bytes.substr(place));
    if (next.kind != Character::Kind::whole) return place;
    place += next.size;
  }
  return std::nullopt;
}

void require_utf8(std::string_view bytes, std::string_view whose) {
  if (const auto fault = find_invalid_utf8(bytes)) {
    refuse("the byte 0x{:02X} at offset {}{} is not UTF-8",
           static_cast<unsigned char>(bytes[*fault]), *fault, whose);
  }
}

bool is_white_space(char32_t code) {
  if (code < 0xA0) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  return utf8proc_category_string(code)[0] == 'Z';
}

bool is_word_character(char32_t code) {
  const std::string_view category = utf8proc_category_string(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  const bool is_enclosed_letter =
      (code >= 0x24B6 && code <= 0x24E9) || (code >= 0x1F130 && code <= 0x1F149) ||
      (code >= 0x1F150 && code <= 0x1F169) || (code >= 0x1F170 && code <= 0x1F189);
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
         category == "Pc" || is_joiner || is_enclosed_letter;
}

std::string_view category_of(char32_t code) { return {utf8proc_category_string(code), 2}; }

void to_normal_form(std::string_view text, NormalForm form,
                    std::vector<NormalCharacter>& characters) {
  const bool is_compatible = form == NormalForm::nfkc || form == NormalForm::nfkd;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  // No decomposition is longer than that of U+FDFA.
  std::array<utf8proc_int32_t, 18> parts{};
  characters.clear();
  while (!text.empty()) {
    const Character next = first_character(text);
    text.remove_prefix(next.size);
    const auto count =
        utf8proc_decompose_char(next.code, parts.data(), parts.size(), options, nullptr);
    for (int i = 0; i < count; ++i) {
      characters.push_back({static_cast<char32_t>(parts[i]),
                            utf8proc_get_property(parts[i])->combining_class, i == 0 ? 1 : 0});
    }
  }
  order_marks(characters);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) compose_characters(characters);
}

std::string to_lower_case(std::string_view text) {
  std::string lower;
  while (!text.empty()) {
    const Character next = first_character(text);
    text.remove_prefix(next.size);
    append_utf8(lower, utf8proc_tolower(next.code));
    // İ is the one letter whose lower case is two characters.
    if (next.code == 0x130) append_utf8(lower, 0x307);
  }
  return lower;
}

std::size_t first_grapheme_size(std::string_view text) {
  utf8proc_int32_t state = 0;
  Character last = first_character(text);
  std::size_t size = last.size;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) break;
    size += next.size;
    last = next;
  }
  return size;
}

std::string_view without_first_spaces(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).size);
  }
  return text;
}

std::string_view without_last_spaces(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code)) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t place = 0; (place = text.find(from)) != std::string_view::npos;) {
    result.append(text, 0, place).append(to);
    text.remove_prefix(place + from.size());
  }
  result += text;
  return result;
}

std::string spell_bytes(std::string_view bytes) {
  std::string token;
  for (const unsigned char byte : bytes) append_utf8(token, alphabet.codes[byte]);
  return token;
}

std::optional<std::string> bytes_spelt_by(std::string_view token) {
  std::string bytes;
  while (!token.empty()) {
    const Character next = first_character(token);
    if (next.code >= alphabet.bytes.size() || alphabet.bytes[next.code] < 0) return std::nullopt;
    bytes += static_cast<char>(alphabet.bytes[next.code]);
    token.remove_prefix(next.size);
  }
  return bytes;
}

}  // namespace reel::detail
