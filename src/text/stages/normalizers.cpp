#include <array>

#include "text/stages/stages.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

using Normalizers = std::vector<Normalizer>;

/// `map` takes a character's code and its bytes, and returns the text that stands for it.
template <class Map>
Normalizer per_character(Map map) {
  return [map](std::string_view text, Rewriter& out) {
    while (!text.empty()) {
      const Character next = first_character(text);
      out.insert(map(next.code, text.substr(0, next.size)), text);
      text.remove_prefix(next.size);
    }
  };
}

Normalizer dropping_category(std::string_view category) {
  return per_character([category](char32_t code, std::string_view character) {
    return category_of(code).starts_with(category) ? "" : character;
  });
}

template <NormalForm Form>
void add_normal_form(const Settings& /*step*/, Normalizers& steps) {
  steps.emplace_back([](std::string_view text, Rewriter& out) {
    if (is_surely_normal(text, Form)) return out.keep(text);
    // Characters may compose across the head's end, so the head is measured apart.
    const std::string_view head = text.substr(0, out.source().head);
    const std::string whole = to_normal_form(text, Form);
    const std::string_view normal = whole;
    std::size_t size = std::min(to_normal_form(head, Form).size(), normal.size());
    while (size < normal.size() && (normal[size] & 0xC0) == 0x80) ++size;
    out.insert(normal.substr(0, size), head);
    out.insert(normal.substr(size), text.substr(head.size()));
  });
}

void add_lowercase(const Settings& /*step*/, Normalizers& steps) {
  steps.push_back(
      per_character([](char32_t, std::string_view character) { return to_lower_case(character); }));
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
      out.insert(content, text.substr(end > 0 ? end - 1 : 0));
    });
  });
}

void add_byte_level_normalizer(const Settings& /*step*/, Normalizers& steps) {
  steps.push_back(
      per_character([](char32_t, std::string_view character) { return spell_bytes(character); }));
}

/// SentencePiece's rules for machine translation drop control characters, or make spaces of them.
void add_nmt(const Settings& /*step*/, Normalizers& steps) {
  steps.push_back(per_character([](char32_t code, std::string_view character) -> std::string_view {
    constexpr std::u32string_view spaces =
        U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
    if (spaces.find(code) != std::u32string_view::npos) return " ";
    const bool is_control =
        (code > 0 && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F;
    return is_control ? "" : character;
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
  return std::any_of(ranges.begin(), ranges.end(),
                     [&](const auto& range) { return code >= range[0] && code <= range[1]; });
}

std::string_view clean_for_bert(char32_t code, std::string_view character) {
  if (code == '\t' || code == '\n' || code == '\r') return " ";
  const std::string_view category = category_of(code);
  if (code == 0xFFFD || category == "Cc" || category == "Cf" || category == "Co") return "";
  return is_white_space(code) ? " " : character;
}

void add_bert_normalizer(const Settings& step, Normalizers& steps) {
  if (step.flag("clean_text", true)) steps.push_back(per_character(clean_for_bert));
  if (step.flag("handle_chinese_chars", true)) {
    steps.push_back(per_character([](char32_t code, std::string_view character) {
      return is_chinese(code) ? " " + std::string(character) + " " : std::string(character);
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

std::vector<Normalizer> read_normalizer(const Settings& document) {
  Normalizers steps;
  for (const Settings& step : steps_of(document, "normalizer", "normalizers")) {
    row_of(normalizer_rows, step).read(step, steps);
  }
  return steps;
}

}  // namespace reel::detail
