#include <array>

#include "text/stages/stages.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

using Normalizers = std::vector<Normalizer>;

/// What stands for a character, if anything else does.
using Change = std::optional<std::string>;

/// `map` takes a character's code and its bytes, and returns a Change.
template <class Map>
Normalizer per_character(Map map) {
  std::array<bool, 256> is_unchanged_ascii{};
  for (char32_t code = 0; code < 0x80; ++code) {
    is_unchanged_ascii[code] = !map(code, std::string(1, static_cast<char>(code)));
  }
  return [map, is_unchanged_ascii](std::string_view text, Rewriter& out) {
    std::size_t done = 0;
    for (std::size_t place = 0; place < text.size();) {
      if (is_unchanged_ascii[static_cast<unsigned char>(text[place])]) {
        place += 1;
        continue;
      }
      const Character next = first_character(text.substr(place));
      const std::string_view character = text.substr(place, next.size);
      if (const Change change = map(next.code, character)) {
        out.keep(text.substr(done, place - done));
        out.insert(*change, character);
        done = place + next.size;
      }
      place += next.size;
    }
    out.keep(text.substr(done));
  };
}

Change change_to(std::string text, std::string_view character) {
  return text != character ? Change(std::move(text)) : std::nullopt;
}

Normalizer dropping_category(std::string_view category) {
  return per_character([category](char32_t code, std::string_view) {
    return category_of(code).starts_with(category) ? Change("") : std::nullopt;
  });
}

/// Writes `characters`, the normal form of `text`. Each stands for the first character that it
/// uses up, or else for the last one that was used.
void write_normal_form(const std::vector<NormalCharacter>& characters, std::string_view text,
                       Rewriter& out) {
  std::string_view last_used = text.substr(0, 0);
  for (const NormalCharacter& each : characters) {
    std::string_view origin = last_used;
    bool is_unchanged = false;
    for (int i = 0; i < each.uses; ++i) {
      const Character next = first_character(text);
      last_used = text.substr(0, next.size);
      text.remove_prefix(next.size);
      if (i > 0) continue;
      origin = last_used;
      is_unchanged = next.code == each.code;
    }
    if (is_unchanged) {
      out.keep(origin);
    } else {
      std::string bytes;
      append_utf8(bytes, each.code);
      out.insert(bytes, origin);
    }
  }
}

template <NormalForm Form>
void add_normal_form(const Settings& /*step*/, Normalizers& steps) {
  steps.emplace_back([](std::string_view text, Rewriter& out) {
    // No form changes ASCII. NFC changes nothing below U+0300, whose first byte is 0xCC.
    const auto may_change = [](unsigned char byte) {
      return byte >= (Form == NormalForm::nfc ? 0xCC : 0x80);
    };
    const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
    std::vector<NormalCharacter> characters;
    while (true) {
      std::size_t begin = std::find_if(text.begin(), text.end(), may_change) - text.begin();
      if (begin == text.size()) return out.keep(text);
      // The character before may take a mark, and nothing joins across an ASCII one.
      const std::size_t end =
          std::find_if(text.begin() + begin, text.end(), is_ascii) - text.begin();
      if (begin > 0) begin -= last_character(text.substr(0, begin)).size;
      const std::string_view stretch = text.substr(begin, end - begin);
      out.keep(text.substr(0, begin));
      to_normal_form(stretch, Form, characters);
      write_normal_form(characters, stretch, out);
      text.remove_prefix(end);
    }
  });
}

void add_lowercase(const Settings& /*step*/, Normalizers& steps) {
  steps.push_back(per_character([](char32_t, std::string_view character) {
    return change_to(to_lower_case(character), character);
  }));
}

void add_strip_accents(const Settings& /*step*/, Normalizers& steps) {
  steps.push_back(dropping_category("M"));
}

void add_strip_normalizer(const Settings& step, Normalizers& steps) {
  steps.emplace_back([left = step.flag("strip_left", true), right = step.flag("strip_right", true)](
                         std::string_view text, Rewriter& out) {
    if (left) text = without_first_spaces(text);
    out.keep(right ? without_last_spaces(text) : text);
  });
}

void add_prepend(const Settings& step, Normalizers& steps) {
  steps.emplace_back([prefix = short_text(step, "prepend")](std::string_view text, Rewriter& out) {
    out.insert(prefix, text);
    out.keep(text);
  });
}

void add_replace_normalizer(const Settings& step, Normalizers& steps) {
  steps.emplace_back([pattern = read_pattern(step), content = short_text(step, "content")](
                         std::string_view text, Rewriter& out) {
    pattern.scan(text, [&](std::string_view part, bool is_match) {
      if (!is_match) return out.keep(part);
      // As in Hugging Face, the content stands for the character before the match's end.
      const std::size_t end = out.source().offset_of(part) + part.size();
      out.insert(content, end > 0 ? text.substr(end - 1) : part);
    });
  });
}

void add_byte_level_normalizer(const Settings& /*step*/, Normalizers& steps) {
  steps.push_back(byte_spelling());
}

/// SentencePiece's rules for machine translation drop control characters, or make spaces of them.
void add_nmt(const Settings& /*step*/, Normalizers& steps) {
  steps.push_back(per_character([](char32_t code, std::string_view) -> Change {
    constexpr std::u32string_view spaces =
        U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
    if (spaces.find(code) != std::u32string_view::npos) return " ";
    const bool is_control =
        (code > 0 && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F;
    return is_control ? Change("") : std::nullopt;
  }));
}

bool is_chinese(char32_t code) {
  constexpr std::array<std::array<char32_t, 2>, 7> ranges{{{0x3400, 0x4DBF},
                                                           {0x4E00, 0x9FFF},
                                                           {0xF900, 0xFAFF},
                                                           {0x20000, 0x2A6DF},
                                                           {0x2A700, 0x2B81F},
                                                           {0x2B920, 0x2CEAF},
                                                           {0x2F800, 0x2FA1F}}};
  return code >= ranges[0][0] && std::any_of(ranges.begin(), ranges.end(), [&](const auto& range) {
           return code >= range[0] && code <= range[1];
         });
}

Change clean_for_bert(char32_t code, std::string_view /*character*/) {
  if (code == '\t' || code == '\n' || code == '\r') return " ";
  const std::string_view category = category_of(code);
  if (code == 0xFFFD || category == "Cc" || category == "Cf" || category == "Co") return "";
  return category[0] == 'Z' && code != ' ' ? Change(" ") : std::nullopt;
}

void add_bert_normalizer(const Settings& step, Normalizers& steps) {
  if (step.flag("clean_text", true)) steps.push_back(per_character(clean_for_bert));
  if (step.flag("handle_chinese_chars", true)) {
    steps.push_back(per_character([](char32_t code, std::string_view character) {
      return is_chinese(code) ? Change(std::string(1, ' ').append(character) + ' ') : std::nullopt;
    }));
  }
  const bool lowercase = step.flag("lowercase", true);
  if (step.flag("strip_accents", lowercase)) {
    add_normal_form<NormalForm::nfd>(step, steps);
    steps.push_back(dropping_category("Mn"));
  }
  if (lowercase) add_lowercase(step, steps);
}

void add_precompiled(const Settings& step, Normalizers& steps) {
  steps.push_back(read_precompiled(step));
}

using NormalizerRow = StageRow<void(const Settings&, Normalizers&)>;

constexpr std::array normalizer_rows{
    NormalizerRow{"BertNormalizer", add_bert_normalizer},
    NormalizerRow{"ByteLevel", add_byte_level_normalizer},
    NormalizerRow{"Lowercase", add_lowercase},
    NormalizerRow{"NFC", add_normal_form<NormalForm::nfc>},
    NormalizerRow{"NFD", add_normal_form<NormalForm::nfd>},
    NormalizerRow{"NFKC", add_normal_form<NormalForm::nfkc>},
    NormalizerRow{"NFKD", add_normal_form<NormalForm::nfkd>},
    NormalizerRow{"Nmt", add_nmt},
    NormalizerRow{"Precompiled", add_precompiled},
    NormalizerRow{"Prepend", add_prepend},
    NormalizerRow{"Replace", add_replace_normalizer},
    NormalizerRow{"Strip", add_strip_normalizer},
    NormalizerRow{"StripAccents", add_strip_accents},
};

}  // namespace

Normalizer byte_spelling() {
  return per_character([](char32_t, std::string_view character) {
    return change_to(spell_bytes(character), character);
  });
}

std::vector<Normalizer> read_normalizer(const Settings& document) {
  Normalizers steps;
  for (const Settings& step : steps_of(document, "normalizer", "normalizers")) {
    row_of(normalizer_rows, step).read(step, steps);
  }
  return steps;
}

}  // namespace reel::detail
