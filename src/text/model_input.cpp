// From the tokens of one or two texts to a model's input: truncation, windows and the template.
#include "text/model_input.hpp"

#include <algorithm>
#include <array>

#include "core/require.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

/// `count` tokens of a text, from `first`.
struct TokenRange {
  Dim first = 0;
  Dim count = 0;
};

/// How many spaces a token has at each end, as they are or in the byte-level alphabet.
std::pair<Dim, Dim> outer_spaces(std::string_view token) {
  const auto count = [&](auto character_at_end, auto remove) {
    Dim spaces = 0;
    for (std::string_view rest = token; !rest.empty(); ++spaces) {
      const Character next = character_at_end(rest);
      if (next.code != U'Ġ' && !is_white_space(next.code)) break;
      remove(rest, next.size);
    }
    return spaces;
  };
  return {count(first_character, [](auto& rest, std::size_t size) { rest.remove_prefix(size); }),
          count(last_character, [](auto& rest, std::size_t size) { rest.remove_suffix(size); })};
}

/// One text of the input, with all its tokens.
class TokenizedText {
 public:
  TokenizedText(const Pipeline& pipeline, const TextInput::Text& text, std::string_view name,
                const TokenizeOptions& options)
      : pipeline_(pipeline), text_(text) {
    found_.tokens.has_spans = options.origins;
    if (!text.words) {
      require_utf8(text.whole, name);
      found_.tokens.ids.reserve(text.whole.size() / 3);
      pipeline.tokenize(text.whole, {.match_special = options.match_special}, found_);
      return;
    }
    for (Dim word = 0; word < std::ssize(*text.words); ++word) {
      const std::string& bytes = (*text.words)[word];
      if (find_invalid_utf8(bytes)) require_utf8(bytes, fmt::format(" of word {}{}", word, name));
      pipeline.tokenize(bytes, {.match_special = options.match_special, .word = word}, found_);
    }
  }

  Dim size() const { return std::ssize(found_.tokens.ids); }

  /// `place` is 0, or 1 for the second text of a pair.
  void append(TokenRange range, Dim place, EncodedText& out) const {
    const auto ids = std::span(found_.tokens.ids).subspan(range.first, range.count);
    out.ids.insert(out.ids.end(), ids.begin(), ids.end());
    if (!found_.tokens.has_spans) return;
    for (Dim i = range.first; i < range.first + range.count; ++i) {
      const ByteSpan span = found_.tokens.spans[i];
      TokenOrigin origin{place, found_.words[i].place, span.begin, std::max(span.begin, span.end)};
      if (!pipeline_.post_processor.trims.empty()) trim(i, i == range.first, origin);
      out.origins.push_back(origin);
    }
  }

 private:
  /// Takes the spaces at the ends of token `i` out of its offsets.
  void trim(Dim i, bool starts_window, TokenOrigin& origin) const {
    const std::string_view text = text_.words ? (*text_.words)[origin.word] : text_.whole;
    std::string_view part = text.substr(origin.begin, origin.end - origin.begin);
    const Dim id = found_.tokens.ids[i];
    // An added token may have swallowed spaces that its name lacks.
    const bool is_its_text =
        found_.words[i].is_added_token ||
        (pipeline_.model->unknown_is_its_text() && pipeline_.model->unknown() == id);
    const auto [leading, trailing] = outer_spaces(is_its_text ? part : pipeline_.token(id));
    const bool has_prefix_for_words = text_.words && pipeline_.pre_tokenizer.before_given_words;
    for (const OffsetTrim& step : pipeline_.post_processor.trims) {
      const bool is_prefix = (step.spares_prefix_space || has_prefix_for_words) && leading == 1 &&
                             (starts_window || part.data() == text.data());
      for (Dim space = 0; !is_prefix && space < leading && !part.empty(); ++space) {
        part.remove_prefix(first_character(part).size);
      }
      for (Dim space = 0; space < trailing && !part.empty(); ++space) {
        part.remove_suffix(last_character(part).size);
      }
    }
    origin.begin = part.data() - text.data();
    origin.end = origin.begin + std::ssize(part);
  }

  const Pipeline& pipeline_;
  TextInput::Text text_;
  TextTokens found_;
};

/// The input's tokens, and how many of each text fit into a window.
class Windows {
 public:
  Windows(const Pipeline& pipeline, const TextInput& input, const TokenizeOptions& options)
      : slots_(input.second ? pipeline.post_processor.pair : pipeline.post_processor.single),
        options_(options),
        cuts_left_(options.truncation_side.value_or(pipeline.lengths.truncation_side) ==
                   TextSide::left) {
    require(!slots_.empty(), "the tokenizer's post_processor has no template for a pair");
    texts_.reserve(2);
    texts_.emplace_back(pipeline, input.first, input.second ? " of the first text" : "", options);
    if (input.second) texts_.emplace_back(pipeline, *input.second, " of the second text", options);
    for (std::size_t i = 0; i < texts_.size(); ++i) sizes_[i] = texts_[i].size();
    kept_ = sizes_;
    if (options.max_length) truncate(*options.max_length);
  }

  /// The window that passes over `skipped` tokens of a text that is cut.
  EncodedText at(Dim skipped) const {
    EncodedText out{.truncated = sizes_[0] + sizes_[1]};
    const std::size_t most = slots_.size() + kept_[0] + kept_[1];
    out.ids.reserve(most);
    out.types.reserve(most);
    if (options_.origins) out.origins.reserve(most);
    for (const Slot& slot : slots_) {
      if (slot.text) {
        const TokenRange range = range_of(*slot.text, skipped);
        texts_[*slot.text].append(range, *slot.text, out);
        out.truncated -= range.count;
      } else if (options_.add_special) {
        out.ids.push_back(slot.id);
        if (options_.origins) out.origins.emplace_back();
      }
      out.types.resize(out.ids.size(), slot.type);
    }
    return out;
  }

  std::vector<EncodedText> all() const {
    std::vector<EncodedText> windows;
    const Dim cut = kept_[1] < sizes_[1] ? 1 : 0;
    const Dim step = kept_[cut] - options_.stride;
    require(step > 0 || kept_[cut] == sizes_[cut],
            "a window has room for {} tokens of the text, so the stride must be less, not {}",
            kept_[cut], options_.stride);
    for (Dim skipped = 0;; skipped += step) {
      windows.push_back(at(skipped));
      if (skipped + kept_[cut] >= sizes_[cut]) return windows;
    }
  }

 private:
  TokenRange range_of(Dim text, Dim skipped) const {
    if (kept_[text] == sizes_[text]) return {0, sizes_[text]};
    const Dim count = std::min(kept_[text], sizes_[text] - skipped);
    return {cuts_left_ ? sizes_[text] - skipped - count : skipped, count};
  }

  void truncate(Dim max_length) {
    const Dim added = options_.add_special ? std::ssize(slots_) - std::ssize(texts_) : 0;
    require(max_length >= added, "max_length is {}, but the tokenizer adds {} tokens", max_length,
            added);
    const Dim room = max_length - added;
    if (sizes_[0] + sizes_[1] <= room) return;
    if (options_.truncation == Truncation::longest_first) {
      // The shorter text keeps up to half. Of equal ones, that is the first.
      const int shorter = sizes_[0] <= sizes_[1] ? 0 : 1;
      kept_[shorter] = std::min(sizes_[shorter], room / 2);
      kept_[1 - shorter] = room - kept_[shorter];
    } else {
      const std::size_t cut = options_.truncation == Truncation::only_second ? 1 : 0;
      require(cut < texts_.size(), "the text is too long, and only_second needs a pair");
      kept_[cut] = room - sizes_[1 - cut];
    }
    for (const int i : {0, 1}) {
      require(kept_[i] > 0 || kept_[i] == sizes_[i],
              "max_length {} leaves no room for the {}text, beside {} other tokens", max_length,
              texts_.size() == 1 ? ""
              : i == 0           ? "first "
                                 : "second ",
              max_length - kept_[i]);
    }
  }

  const Template& slots_;
  const TokenizeOptions& options_;
  bool cuts_left_;
  std::vector<TokenizedText> texts_;
  // An absent second text has no tokens.
  std::array<Dim, 2> sizes_{};
  std::array<Dim, 2> kept_{};
};

}  // namespace

EncodedText first_window(const Pipeline& pipeline, const TextInput& input,
                         const TokenizeOptions& options) {
  return Windows(pipeline, input, options).at(0);
}

std::vector<EncodedText> all_windows(const Pipeline& pipeline, const TextInput& input,
                                     const TokenizeOptions& options) {
  require(options.max_length.has_value(), "windows need a max_length");
  require(options.stride >= 0, "the stride must not be negative, but is {}", options.stride);
  require(!input.second || options.truncation != Truncation::longest_first,
          "windows over a pair need only_first or only_second, to say which text moves");
  return Windows(pipeline, input, options).all();
}

}  // namespace reel::detail
