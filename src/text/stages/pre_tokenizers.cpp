#include <array>
#include <utility>

#include "core/require.hpp"
#include "text/stages/stages.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

/// What becomes of the matches of a pattern, which are the delimiters.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const Settings& step) {
  const std::string name = step.text("behavior", "Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  step.unsupported("behavior", "Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous");
}

/// Whether two neighbouring parts stay in one piece.
bool joins(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  if (behavior == Behavior::contiguous) return left_is_delimiter == right_is_delimiter;
  if (behavior == Behavior::merged_with_next) return left_is_delimiter && !right_is_delimiter;
  return !left_is_delimiter && right_is_delimiter;
}

/// With `invert`, the delimiters are the stretches between the matches.
Splitter splitter_of(Pattern pattern, Behavior behavior, bool invert = false) {
  if (behavior == Behavior::isolated || behavior == Behavior::removed) {
    return [pattern = std::move(pattern), keeps_all = behavior == Behavior::isolated, invert](
               const Piece& piece, PieceSink sink) {
      pattern.scan(piece.text, [&](std::string_view part, bool is_match) {
        if (!part.empty() && (keeps_all || is_match == invert)) sink(piece.sub(part));
      });
    };
  }
  return [pattern = std::move(pattern), behavior, invert](const Piece& piece, PieceSink sink) {
    std::size_t start = 0;
    bool was_delimiter = false;
    pattern.scan(piece.text, [&](std::string_view part, bool is_match) {
      const bool is_delimiter = is_match != invert;
      const std::size_t end = piece.offset_of(part);
      if (joins(behavior, std::exchange(was_delimiter, is_delimiter), is_delimiter)) return;
      if (end > start) sink(piece.sub(piece.text.substr(start, end - start)));
      start = end;
    });
    if (start < piece.text.size()) sink(piece.sub(piece.text.substr(start)));
  };
}

/// Puts `prefix` before each piece that lacks it, or only before one that starts the text.
Splitter prefixing(std::string prefix, PrependScheme scheme) {
  return [prefix = std::move(prefix), scheme](const Piece& piece, PieceSink sink) {
    const bool is_due = scheme == PrependScheme::always || piece.head > 0;
    if (!is_due || piece.text.starts_with(prefix)) return sink(piece);
    Rewriter out(piece);
    out.insert(prefix, piece.text);
    out.keep(piece.text);
    sink(out.result());
  };
}

Splitter spelling_pieces() {
  return [spell = byte_spelling()](const Piece& piece, PieceSink sink) {
    Rewriter out(piece);
    spell(piece.text, out);
    sink(out.result());
  };
}

/// Drops white space, and gives a piece of its own to each character that `stands_alone`.
template <class StandsAlone>
Splitter splitting_at_spaces(StandsAlone stands_alone) {
  std::array<bool, 256> is_ascii_of_word{};
  for (char32_t code = 0; code < 0x80; ++code) {
    is_ascii_of_word[code] = !is_white_space(code) && !stands_alone(code);
  }
  return [stands_alone, is_ascii_of_word](const Piece& piece, PieceSink sink) {
    const std::string_view text = piece.text;
    std::size_t start = 0;
    for (std::size_t place = 0; place < text.size();) {
      if (is_ascii_of_word[static_cast<unsigned char>(text[place])]) {
        place += 1;
        continue;
      }
      const Character next = first_character(text.substr(place));
      const bool is_space = is_white_space(next.code);
      if (is_space || stands_alone(next.code)) {
        if (place > start) sink(piece.sub(text.substr(start, place - start)));
        if (!is_space) sink(piece.sub(text.substr(place, next.size)));
        start = place + next.size;
      }
      place += next.size;
    }
    if (start < text.size()) sink(piece.sub(text.substr(start)));
  };
}

void add_byte_level_splitter(const Settings& step, PreTokenizer& stage) {
  if (step.flag("add_prefix_space", true)) {
    stage.splitters.push_back(prefixing(" ", PrependScheme::always));
  }
  if (step.flag("use_regex", true)) {
    stage.splitters.push_back(splitter_of(Pattern(gpt2_words), Behavior::isolated));
  }
  stage.gives_bytes = true;
  stage.before_given_words = prefixing(" ", PrependScheme::always);
}

void add_metaspace_splitter(const Settings& step, PreTokenizer& stage) {
  const std::string mark = one_character(step, "replacement");
  stage.splitters.emplace_back([mark](const Piece& piece, PieceSink sink) {
    Rewriter out(piece);
    std::string_view rest = piece.text;
    for (std::size_t space = 0; (space = rest.find(' ')) != std::string_view::npos;) {
      out.keep(rest.substr(0, space));
      out.insert(mark, rest.substr(space));
      rest.remove_prefix(space + 1);
    }
    out.keep(rest);
    sink(out.result());
  });
  const PrependScheme scheme = read_prepend_scheme(step);
  if (scheme != PrependScheme::never) stage.splitters.push_back(prefixing(mark, scheme));
  if (!step.flag("split", true)) return;
  stage.splitters.emplace_back([mark](const Piece& piece, PieceSink sink) {
    for (std::string_view rest = piece.text; !rest.empty();) {
      const std::string_view word = rest.substr(0, rest.find(mark, 1));
      sink(piece.sub(word));
      rest.remove_prefix(word.size());
    }
  });
}

void add_split(const Settings& step, PreTokenizer& stage) {
  stage.splitters.push_back(
      splitter_of(read_pattern(step), read_behavior(step), step.flag("invert", false)));
}

void add_char_delimiter_split(const Settings& step, PreTokenizer& stage) {
  const Pattern delimiter = Pattern::literal(one_character(step, "delimiter"));
  stage.splitters.push_back(splitter_of(delimiter, Behavior::removed));
}

void add_digits(const Settings& step, PreTokenizer& stage) {
  const Pattern digits(step.flag("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
  stage.splitters.push_back(splitter_of(digits, Behavior::isolated));
}

/// ASCII's symbols count as punctuation.
void add_punctuation(const Settings& step, PreTokenizer& stage) {
  stage.splitters.push_back(splitter_of(Pattern(R"([\p{P}$+<=>^`|~])"), read_behavior(step)));
}

void add_whitespace_split(const Settings& /*step*/, PreTokenizer& stage) {
  stage.splitters.push_back(splitting_at_spaces([](char32_t) { return false; }));
}

void add_whitespace(const Settings& /*step*/, PreTokenizer& stage) {
  const std::string words =
      fmt::format(R"([{0}\x{{200C}}\x{{200D}}]+|[^{0}\x{{200C}}\x{{200D}}{1}]+)", word_class,
                  white_space_class);
  stage.splitters.push_back(splitter_of(Pattern::pcre2(words), Behavior::removed, true));
}

void add_bert_splitter(const Settings& /*step*/, PreTokenizer& stage) {
  stage.splitters.push_back(splitting_at_spaces([](char32_t code) {
    const char kind = category_of(code)[0];
    return kind == 'P' || (kind == 'S' && code < 0x80);
  }));
}

void add_unicode_scripts(const Settings& /*step*/, PreTokenizer& stage) {
  stage.splitters.push_back(splitter_of(script_runs(), Behavior::removed, true));
}

void add_fixed_length(const Settings& step, PreTokenizer& stage) {
  stage.splitters.emplace_back(
      [length = step.size("length", 5)](const Piece& piece, PieceSink sink) {
        for (std::string_view rest = piece.text; !rest.empty();) {
          std::size_t size = 0;
          for (Dim i = 0; i < length && size < rest.size(); ++i) {
            size += first_character(rest.substr(size)).size;
          }
          sink(piece.sub(rest.substr(0, size)));
          rest.remove_prefix(size);
        }
      });
}

using PreTokenizerRow = StageRow<void(const Settings&, PreTokenizer&)>;

constexpr std::array pre_tokenizer_rows{
    PreTokenizerRow{"BertPreTokenizer", add_bert_splitter},
    PreTokenizerRow{"ByteLevel", add_byte_level_splitter},
    PreTokenizerRow{"CharDelimiterSplit", add_char_delimiter_split},
    PreTokenizerRow{"Digits", add_digits},
    PreTokenizerRow{"FixedLength", add_fixed_length},
    PreTokenizerRow{"Metaspace", add_metaspace_splitter},
    PreTokenizerRow{"Punctuation", add_punctuation},
    PreTokenizerRow{"Split", add_split},
    PreTokenizerRow{"UnicodeScripts", add_unicode_scripts},
    PreTokenizerRow{"Whitespace", add_whitespace},
    PreTokenizerRow{"WhitespaceSplit", add_whitespace_split},
};

}  // namespace

PreTokenizer read_pre_tokenizer(const Settings& document) {
  PreTokenizer stage;
  int spellings = 0;
  for (const Settings& step : steps_of(document, "pre_tokenizer", "pretokenizers")) {
    // A step after ByteLevel must see the spelt text, which may be twice as long.
    if (std::exchange(stage.gives_bytes, false)) {
      step.expect(++spellings <= 4, "type", "which follows more than the limit of 4 ByteLevels");
      stage.splitters.push_back(spelling_pieces());
    }
    row_of(pre_tokenizer_rows, step).read(step, stage);
  }
  return stage;
}

}  // namespace reel::detail
