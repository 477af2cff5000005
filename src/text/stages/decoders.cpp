// Hugging Face's decoders map a list of tokens to a list. These do the same to a stream.
#include <array>
#include <charconv>
#include <utility>

#include "text/stages/stages.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

/// Removes and returns the characters in `bytes`. One that is cut short stays, unless `is_end`.
/// A fault becomes one U+FFFD, or one for each of its bytes.
std::string take_characters(std::string& bytes, bool marks_each_byte, bool is_end) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Character next = first_character(rest);
    if (next.kind == Character::Kind::cut && !is_end) break;
    if (next.kind == Character::Kind::whole) {
      text += rest.substr(0, next.size);
    } else {
      for (std::size_t i = 0; i < (marks_each_byte ? next.size : 1); ++i) text += "\uFFFD";
    }
    rest.remove_prefix(next.size);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

/// `map` takes a whole token and whether it is the first, and returns what stands for it.
template <class Map>
DecoderStep per_token(const Map& map) {
  return {.push = [map](DecoderState& state, std::string_view token, bool,
                        TokenSink out) { out(map(token, state.tokens == 0), true); },
          .needs_whole_tokens = true};
}

/// All the tokens become one. `held` is the start of a character.
DecoderStep read_byte_level_decoder(const Settings& /*step*/) {
  const auto push = [](DecoderState& state, std::string_view token, bool, TokenSink out) {
    const std::optional<std::string> bytes = bytes_spelt_by(token);
    state.held += bytes ? *bytes : token;
    out(take_characters(state.held, false, false), false);
  };
  const auto finish = [](DecoderState& state, TokenSink out) {
    out(take_characters(state.held, false, true), true);
  };
  return {.push = push, .finish = finish, .needs_whole_tokens = true};
}

/// A run of tokens such as <0xC3> becomes one. `count` is its length so far, and `held` the start
/// of a character.
DecoderStep read_byte_fallback(const Settings& /*step*/) {
  const auto end_run = [](DecoderState& state, TokenSink out) {
    if (std::exchange(state.count, 0) > 0) out(take_characters(state.held, true, true), true);
  };
  const auto push = [end_run](DecoderState& state, std::string_view token, bool, TokenSink out) {
    unsigned char byte = 0;
    const bool is_byte = token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
                         std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
    if (!is_byte) {
      end_run(state, out);
      return out(token, true);
    }
    state.count += 1;
    state.held += static_cast<char>(byte);
    out(take_characters(state.held, true, false), false);
  };
  return {.push = push, .finish = end_run, .needs_whole_tokens = true};
}

DecoderStep read_fuse(const Settings& /*step*/) {
  return {
      .push = [](DecoderState&, std::string_view part, bool, TokenSink out) { out(part, false); },
      .finish = [](DecoderState&, TokenSink out) { out("", true); }};
}

DecoderStep read_replace_decoder(const Settings& step) {
  const auto push = [pattern = read_pattern(step), content = short_text(step, "content")](
                        DecoderState&, std::string_view part, bool ends_token, TokenSink out) {
    std::string text;
    pattern.scan(
        part, [&](std::string_view found, bool is_match) { text += is_match ? content : found; });
    out(text, ends_token);
  };
  // A match of one character cannot straddle two parts.
  const std::string literal = step.object("pattern").text("String");
  const bool is_character = !literal.empty() && first_character(literal).size == literal.size();
  return {.push = push, .needs_whole_tokens = !is_character};
}

DecoderStep read_metaspace_decoder(const Settings& step) {
  return {.push = [mark = one_character(step, "replacement"),
                   was_prepended = read_prepend_scheme(step) != PrependScheme::never](
                      DecoderState& state, std::string_view part, bool ends_token, TokenSink out) {
    out(replace_all(part, mark, was_prepended && state.tokens == 0 ? "" : " "), ends_token);
  }};
}

/// Takes up to `start` and `stop` of one character off each token's ends. `count` is how many of
/// the first kind are used up, and `held` those that may turn out to be of the second.
DecoderStep read_strip_decoder(const Settings& step) {
  return {.push = [content = one_character(step, "content"), start = step.size("start", 0, 0),
                   stop = step.size("stop", 0, 0)](DecoderState& state, std::string_view part,
                                                   bool ends_token, TokenSink out) {
    for (; state.count < start && part.starts_with(content); ++state.count) {
      part.remove_prefix(content.size());
    }
    if (!part.empty()) state.count = start;
    const std::string text = std::exchange(state.held, "").append(part);
    std::string_view certain = text;
    for (Dim i = 0; i < stop && certain.ends_with(content); ++i) {
      certain.remove_suffix(content.size());
    }
    if (ends_token) {
      state.count = 0;
    } else {
      state.held = text.substr(certain.size());
    }
    out(certain, ends_token);
  }};
}

/// Takes away the spaces that splitting had put before punctuation and English contractions.
std::string without_split_spaces(std::string text) {
  constexpr std::array<std::array<std::string_view, 2>, 11> rules{{{" .", "."},
                                                                   {" ?", "?"},
                                                                   {" !", "!"},
                                                                   {" ,", ","},
                                                                   {" ' ", "'"},
                                                                   {" n't", "n't"},
                                                                   {" 'm", "'m"},
                                                                   {" do not", " don't"},
                                                                   {" 's", "'s"},
                                                                   {" 've", "'ve"},
                                                                   {" 're", "'re"}}};
  for (const auto& rule : rules) text = replace_all(text, rule[0], rule[1]);
  return text;
}

DecoderStep read_word_piece_decoder(const Settings& step) {
  return per_token([prefix = step.text("prefix", "##"), cleans = step.flag("cleanup", true)](
                       std::string_view token, bool is_first) {
    std::string text(token);
    if (!is_first) text = text.starts_with(prefix) ? text.substr(prefix.size()) : " " + text;
    return cleans ? without_split_spaces(std::move(text)) : text;
  });
}

std::string mark_of(const Settings& step, const char* key, const char* fallback) {
  std::string mark = step.text(key, fallback);
  step.expect(!mark.empty(), key, "which must not be empty");
  return mark;
}

/// The suffix becomes a space, but nothing in the last token. So `held` keeps each token's end,
/// from its first suffix, until the next one comes.
DecoderStep read_bpe_decoder(const Settings& step) {
  const std::string suffix = mark_of(step, "suffix", "</w>");
  const auto push = [suffix](DecoderState& state, std::string_view token, bool, TokenSink out) {
    if (state.tokens > 0) out(replace_all(state.held, suffix, " "), true);
    const std::string_view certain = token.substr(0, token.find(suffix));
    state.held = token.substr(certain.size());
    out(certain, false);
  };
  const auto finish = [suffix](DecoderState& state, TokenSink out) {
    if (state.tokens > 0) out(replace_all(state.held, suffix, ""), true);
  };
  return {.push = push, .finish = finish, .needs_whole_tokens = true};
}

/// Connectionist temporal classification drops repeats and padding. `held` is the last token.
DecoderStep read_ctc(const Settings& step) {
  const auto push = [padding = mark_of(step, "pad_token", "<pad>"),
                     delimiter = mark_of(step, "word_delimiter_token", "|"),
                     cleans = step.flag("cleanup", true)](
                        DecoderState& state, std::string_view token, bool, TokenSink out) {
    if (std::exchange(state.held, token) == token) return;
    std::string text = replace_all(token, padding, "");
    if (cleans) text = replace_all(without_split_spaces(text), delimiter, " ");
    if (!text.empty()) out(text, true);
  };
  return {.push = push, .needs_whole_tokens = true};
}

using DecoderRow = StageRow<DecoderStep(const Settings&)>;

constexpr std::array decoder_rows{
    DecoderRow{"BPEDecoder", read_bpe_decoder},
    DecoderRow{"ByteFallback", read_byte_fallback},
    DecoderRow{"ByteLevel", read_byte_level_decoder},
    DecoderRow{"CTC", read_ctc},
    DecoderRow{"Fuse", read_fuse},
    DecoderRow{"Metaspace", read_metaspace_decoder},
    DecoderRow{"Replace", read_replace_decoder},
    DecoderRow{"Strip", read_strip_decoder},
    DecoderRow{"WordPiece", read_word_piece_decoder},
};

}  // namespace

Decoder read_decoder(const Settings& document) {
  Decoder decoder;
  if (!document.has("decoder")) {
    decoder.steps.push_back(per_token([](std::string_view token, bool is_first) {
      return std::string(is_first ? "" : " ").append(token);
    }));
  }
  for (const Settings& step : steps_of(document, "decoder", "decoders")) {
    const DecoderRow& row = row_of(decoder_rows, step);
    if (decoder.steps.empty()) decoder.is_byte_level = row.type == "ByteLevel";
    decoder.steps.push_back(row.read(step));
  }
  return decoder;
}

}  // namespace reel::detail
