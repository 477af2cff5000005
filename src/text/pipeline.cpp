#include "text/pipeline.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

/// Each replacement may lengthen what the last one wrote, so a few could fill the memory.
std::size_t longest_result(std::size_t size) { return 64 * size + 4096; }

void require_growth_within(std::size_t size, std::size_t limit) {
  require(size <= limit, "the tokenizer's steps lengthen the text over the limit of 64 times");
}

void run_normalizers(std::span<const Normalizer> steps, const Piece& piece, std::size_t limit,
                     PieceSink sink) {
  if (piece.text.empty()) return;
  require_growth_within(piece.text.size(), limit);
  if (steps.empty()) return sink(piece);
  Rewriter out(piece);
  steps[0](piece.text, out);
  run_normalizers(steps.subspan(1), out.result(), limit, sink);
}

void run_splitters(std::span<const Splitter> steps, const Piece& piece, PieceSink sink) {
  if (steps.empty()) return sink(piece);
  if (steps.size() == 1) return steps[0](piece, sink);
  steps[0](piece, [&](const Piece& part) { run_splitters(steps.subspan(1), part, sink); });
}

/// For each byte of `text`, the character that it is part of.
std::vector<ByteSpan> own_characters(std::string_view text) {
  // Normalizing may lengthen it 64 times, and a span has 32 bits.
  constexpr std::size_t longest = 64'000'000;
  require(text.size() <= longest, "a text with offsets is over the limit of {} bytes", longest);
  std::vector<ByteSpan> origins(text.size());
  for (std::uint32_t begin = 0; begin < text.size();) {
    std::uint32_t end = begin + 1;
    while (end < text.size() && !starts_character(text[end])) ++end;
    for (const ByteSpan character{begin, end}; begin < end; ++begin) origins[begin] = character;
  }
  return origins;
}

/// One call of a Decoder.
struct Decoding {
  void give(std::size_t index, std::string_view part, bool ends_token) {
    require_growth_within(std::max(part.size(), text.size()), limit);
    if (index == steps.size()) {
      text += part;
      return;
    }
    DecoderState& state = states[index];
    if (steps[index].needs_whole_tokens && (!ends_token || !state.partial.empty())) {
      part = state.partial.append(part);
      if (!ends_token) return;
    }
    steps[index].push(state, part, ends_token,
                      [&](std::string_view out, bool ends) { give(index + 1, out, ends); });
    if (!ends_token) return;
    state.tokens += 1;
    state.partial.clear();
  }

  std::span<const DecoderStep> steps;
  std::span<DecoderState> states;
  std::size_t limit;
  std::string text{};
};

std::size_t bytes_held(std::span<const DecoderState> states) {
  std::size_t size = 0;
  for (const DecoderState& state : states) size += state.partial.size() + state.held.size();
  return size;
}

}  // namespace

std::string Decoder::push(std::string_view token, std::span<DecoderState> states) const {
  Decoding decoding{steps, states, longest_result(token.size() + bytes_held(states))};
  decoding.give(0, token, true);
  return std::move(decoding.text);
}

std::string Decoder::finish(std::span<DecoderState> states) const {
  Decoding decoding{steps, states, longest_result(bytes_held(states))};
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto out = [&](std::string_view part, bool ends) { decoding.give(i + 1, part, ends); };
    if (steps[i].finish) steps[i].finish(states[i], out);
    states[i] = {};
  }
  return std::move(decoding.text);
}

void Pipeline::normalize(const Piece& piece, PieceSink sink) const {
  run_normalizers(normalizers, piece, longest_result(piece.text.size()), sink);
}

void Pipeline::tokenize(std::string_view text, const TextRules& rules, TextTokens& out) const {
  Tokens& tokens = out.tokens;
  Dim word_count = 0;
  // A token that is found after normalizing needs the way back to the text's own bytes.
  const bool has_origins = tokens.has_spans || (!rules.given.empty() && !normalized_forms.empty());
  const auto end_word = [&](const Piece& word, bool is_added_token) {
    if (!tokens.has_spans) return;
    const Dim place = rules.word.value_or(word_count++);
    for (std::size_t i = out.words.size(); i < tokens.spans.size(); ++i) {
      tokens.spans[i] = word.origin_of(tokens.spans[i]);
      out.words.push_back({place, is_added_token});
    }
  };
  const auto on_word = [&](const Piece& word) {
    pre_tokenizer.gives_bytes ? model->encode_bytes(word.text, tokens)
                              : model->encode(word.text, tokens);
    end_word(word, false);
  };
  const auto split_into_words = [&](const Piece& piece) {
    run_splitters(pre_tokenizer.splitters, piece, on_word);
  };
  const auto on_plain_text = [&](const Piece& piece) {
    if (!rules.word || !pre_tokenizer.before_given_words) return split_into_words(piece);
    pre_tokenizer.before_given_words(piece, split_into_words);
  };
  const auto split_at = [&](const AddedTokens& set, const Piece& piece, const auto& on_text) {
    const auto on_token = [&](TokenId id, std::string_view part) {
      tokens.add(id, 0, part.size());
      end_word(piece.sub(part), true);
    };
    const auto may_be_special = [&](std::string_view name) {
      if (!rules.match_special || (splits_special && rules.given.empty())) return false;
      if (rules.given.empty()) return true;
      const Piece part = piece.sub(name);
      const std::size_t begin = has_origins ? part.origins[0].begin : name.data() - text.data();
      const std::size_t end = has_origins ? part.origins[name.size() - 1].end : begin + name.size();
      return rules.given.substr(begin, end - begin).find('\1') == std::string_view::npos;
    };
    set.split(piece.text, may_be_special, on_token,
              [&](std::string_view part) { on_text(piece.sub(part)); });
  };

  if (text.empty()) return;
  const auto origins = has_origins ? own_characters(text) : std::vector<ByteSpan>();
  const Piece whole{text, first_character(text).size, has_origins ? origins.data() : nullptr};
  split_at(raw_tokens, whole, [&](const Piece& raw) {
    normalize(raw,
              [&](const Piece& normal) { split_at(normalized_tokens, normal, on_plain_text); });
  });
}

std::vector<Dim> Pipeline::encode(std::string_view text, const EncodeOptions& options) const {
  TextTokens found;
  std::vector<Dim>& ids = found.tokens.ids;
  // A token has about four bytes.
  ids.reserve(text.size() / 4);
  if (options.add_special) ids = around.before;
  tokenize(text, {.match_special = options.match_special}, found);
  if (options.add_special) ids.insert(ids.end(), around.after.begin(), around.after.end());
  return std::move(ids);
}

const std::string& Pipeline::token(Dim id) const {
  const std::string* found = model->vocabulary().token(id);
  if (found == nullptr) found = added.token(id);
  if (found == nullptr) refuse("no token has the id {}; the tokenizer's size is {}", id, size());
  return *found;
}

std::optional<TokenId> Pipeline::find(std::string_view token) const {
  const auto id = model->vocabulary().find(token);
  return id ? id : added.find(token);
}

Dim Pipeline::size() const { return std::max(model->vocabulary().end(), added.end()); }

std::string Pipeline::decoder_input(Dim id) const {
  const auto normalized = normalized_forms.find(id);
  const std::string& text = normalized != normalized_forms.end() ? normalized->second : token(id);
  // An added token is plain text, even if its letters could be read as bytes.
  const bool is_added = special_ids.contains(id) || added.token(id) != nullptr;
  return decoder.is_byte_level && is_added ? spell_bytes(text) : text;
}

}  // namespace reel::detail
