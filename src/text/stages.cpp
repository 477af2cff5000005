#include "text/stages.hpp"

#include <charconv>

#include "text/pattern.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t most_steps = 16;

void flatten(const Setting& stage, const std::string& list, std::vector<Setting>& steps) {
  if (stage.is_null()) return;
  if (stage["type"].text() == "Sequence") {
    return stage[list].for_each([&](const Setting& step) { flatten(step, list, steps); });
  }
  if (steps.size() == most_steps) stage.unsupported("at most 16 steps in a sequence");
  steps.push_back(stage);
}

/// A stage's steps. `list` is where a Sequence of this stage keeps them.
std::vector<Setting> steps_of(const Setting& stage, const std::string& list) {
  std::vector<Setting> steps;
  flatten(stage, list, steps);
  return steps;
}

const std::string& one_character(const Setting& setting) {
  const std::string& text = setting.text();
  if (text.empty() || first_character(text).size < text.size()) {
    setting.unsupported("one character");
  }
  return text;
}

Normalizer read_replace(const Setting& step) {
  const Setting from = step["pattern"]["String"];
  if (from.is_null()) step["pattern"].unsupported("a String");
  return [from = one_character(from), to = one_character(step["content"])](std::string_view text) {
    return replace_all(text, from, to);
  };
}

std::string with_prefix(std::string_view prefix, std::string_view text) {
  return std::string(text.starts_with(prefix) ? "" : prefix).append(text);
}

Splitter splitter_of(std::string_view expression) {
  return [pattern = Pattern(expression)](std::string_view piece, bool, TextSink sink) {
    pattern.split(piece, sink);
  };
}

Splitter read_split(const Setting& step) {
  if (step["behavior"].text() != "Isolated") step["behavior"].unsupported("Isolated");
  if (step["pattern"]["Regex"].is_null()) step["pattern"].unsupported("a Regex");
  return splitter_of(step["pattern"]["Regex"].text());
}

/// Which pieces of text get a mark in front.
enum class Prepend { always, first, never };

Prepend read_prepend_scheme(const Setting& metaspace) {
  const Setting scheme = metaspace["prepend_scheme"];
  if (!metaspace["add_prefix_space"].flag(true)) return Prepend::never;
  if (scheme.is_null() || scheme.text() == "always") return Prepend::always;
  if (scheme.text() == "first") return Prepend::first;
  if (scheme.text() != "never") scheme.unsupported("always, first and never");
  return Prepend::never;
}

Splitter read_metaspace(const Setting& step) {
  return [mark = one_character(step["replacement"]), scheme = read_prepend_scheme(step),
          splits = step["split"].flag(true)](std::string_view piece, bool starts_text,
                                             TextSink sink) {
    const bool prepends = scheme == Prepend::always || (scheme == Prepend::first && starts_text);
    const std::string marked = with_prefix(prepends ? mark : "", replace_all(piece, " ", mark));
    for (std::string_view rest = marked; !rest.empty();) {
      const std::string_view word = splits ? rest.substr(0, rest.find(mark, 1)) : rest;
      sink(word);
      rest.remove_prefix(word.size());
    }
  };
}

void add_byte_level(const Setting& step, PreTokenizer& stage) {
  if (step["add_prefix_space"].flag(true)) {
    stage.splitters.emplace_back(
        [](std::string_view piece, bool, TextSink sink) { sink(with_prefix(" ", piece)); });
  }
  if (step["use_regex"].flag(true)) stage.splitters.push_back(splitter_of(gpt2_words));
  stage.is_byte_level = true;
}

Template read_template(const Setting& step) {
  Template around;
  int texts = 0;
  step["single"].for_each([&](const Setting& piece) {
    if (!piece["Sequence"].is_null()) {
      texts += 1;
      return;
    }
    std::vector<Dim>& side = texts == 0 ? around.before : around.after;
    step["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"].for_each(
        [&](const Setting& id) { side.push_back(id.id()); });
    if (side.size() > 1024) step["single"].unsupported("at most 1024 ids on each side");
  });
  if (texts != 1) step["single"].unsupported("a template that has the text once");
  return around;
}

std::string decode_byte_level(std::string_view token, bool /*is_first*/) {
  return bytes_spelt_by(token).value_or(std::string(token));
}

std::string decode_byte_fallback(std::string_view token, bool /*is_first*/) {
  unsigned char byte = 0;
  const bool is_byte = token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
                       std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : std::string(token);
}

/// A step for tokens that have been fused into one text.
auto read_strip(const Setting& step) {
  if (step["content"].text() != " ") step["content"].unsupported("a space");
  if (step["start"].id() > 1) step["start"].unsupported("0 and 1");
  if (step["stop"].id() > 0) step["stop"].unsupported("0");
  return [strips = step["start"].id() == 1](std::string_view token, bool is_first) {
    return std::string(token.substr(strips && is_first && token.starts_with(' ') ? 1 : 0));
  };
}

}  // namespace

std::vector<Normalizer> read_normalizer(const Setting& normalizer) {
  std::vector<Normalizer> normalizers;
  for (const Setting& step : steps_of(normalizer, "normalizers")) {
    const std::string& type = step["type"].text();
    if (type == "NFC") {
      normalizers.emplace_back(to_nfc);
    } else if (type == "Replace") {
      normalizers.push_back(read_replace(step));
    } else if (type == "Prepend") {
      normalizers.emplace_back([prefix = one_character(step["prepend"])](std::string_view text) {
        return prefix + std::string(text);
      });
    } else {
      step["type"].unsupported("NFC, Prepend and Replace");
    }
  }
  return normalizers;
}

PreTokenizer read_pre_tokenizer(const Setting& pre_tokenizer) {
  PreTokenizer stage;
  for (const Setting& step : steps_of(pre_tokenizer, "pretokenizers")) {
    const std::string& type = step["type"].text();
    if (stage.is_byte_level) step["type"].unsupported("nothing after ByteLevel");
    if (type == "ByteLevel") {
      add_byte_level(step, stage);
    } else if (type == "Digits") {
      stage.splitters.push_back(
          splitter_of(step["individual_digits"].flag() ? R"(\p{N})" : R"(\p{N}+)"));
    } else if (type == "Split") {
      stage.splitters.push_back(read_split(step));
    } else if (type == "Metaspace") {
      stage.splitters.push_back(read_metaspace(step));
    } else {
      step["type"].unsupported("ByteLevel, Digits, Metaspace and Split");
    }
  }
  return stage;
}

Template read_post_processor(const Setting& post_processor) {
  std::optional<Template> around;
  for (const Setting& step : steps_of(post_processor, "processors")) {
    const std::string& type = step["type"].text();
    // This one changes offsets alone.
    if (type == "ByteLevel") continue;
    if (type != "TemplateProcessing" || around) {
      step["type"].unsupported("ByteLevel and one TemplateProcessing");
    }
    around = read_template(step);
  }
  return around.value_or(Template{});
}

Decoder read_decoder(const Setting& decoder) {
  Decoder stage;
  if (decoder.is_null()) {
    stage.steps.emplace_back([](std::string_view token, bool is_first) {
      return std::string(is_first ? "" : " ").append(token);
    });
  }
  // A step that reads whole tokens cannot be streamed once another has joined some.
  enum class Joined { none, bytes, all, stripped } joined = Joined::none;
  for (const Setting& step : steps_of(decoder, "decoders")) {
    const std::string& type = step["type"].text();
    if (type == "ByteLevel" && joined == Joined::none && stage.steps.empty()) {
      stage.steps.emplace_back(decode_byte_level);
      stage.is_byte_level = true;
      joined = Joined::all;
    } else if (type == "Replace" && joined == Joined::none) {
      stage.steps.emplace_back(
          [replace = read_replace(step)](std::string_view token, bool) { return replace(token); });
    } else if (type == "Metaspace" && joined == Joined::none) {
      stage.steps.emplace_back(
          [mark = one_character(step["replacement"]), scheme = read_prepend_scheme(step)](
              std::string_view token, bool is_first) {
            return replace_all(token, mark, is_first && scheme != Prepend::never ? "" : " ");
          });
    } else if (type == "ByteFallback" && joined == Joined::none) {
      stage.steps.emplace_back(decode_byte_fallback);
      joined = Joined::bytes;
    } else if (type == "Fuse" && joined != Joined::stripped) {
      joined = Joined::all;
    } else if (type == "Strip" && joined == Joined::all) {
      stage.steps.emplace_back(read_strip(step));
      joined = Joined::stripped;
    } else {
      step["type"].unsupported(
          "ByteLevel, or Replace or Metaspace, ByteFallback and Fuse in that order; then Strip");
    }
  }
  return stage;
}

}  // namespace reel::detail
