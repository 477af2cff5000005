#include "text/pipeline.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "core/require.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

void split_into_words(std::span<const Splitter> splitters, std::string_view piece, bool starts_text,
                      TextSink sink) {
  if (splitters.empty()) return sink(piece);
  bool is_first = starts_text;
  splitters[0](piece, starts_text, [&](std::string_view part) {
    split_into_words(splitters.subspan(1), part, std::exchange(is_first, false), sink);
  });
}

}  // namespace

std::string Pipeline::normalize(std::string_view text) const {
  std::string result(text);
  for (const Normalizer& normalizer : normalizers) result = normalizer(result);
  return result;
}

std::vector<Dim> Pipeline::encode(std::string_view text, const EncodeOptions& options) const {
  std::vector<Dim> ids;
  if (options.add_special) ids = around.before;
  bool starts_text = true;
  const auto on_token = [&](TokenId id) {
    ids.push_back(id);
    starts_text = false;
  };
  const auto on_word = [&](std::string_view word) { model.encode(word, ids); };
  const auto on_normalized = [&](std::string_view piece) {
    split_into_words(pre_tokenizer.splitters, piece, std::exchange(starts_text, false), on_word);
  };
  raw_tokens.split(text, options.match_special, on_token, [&](std::string_view piece) {
    normalized_tokens.split(normalize(piece), options.match_special, on_token, on_normalized);
  });
  if (options.add_special) ids.insert(ids.end(), around.after.begin(), around.after.end());
  return ids;
}

const std::string& Pipeline::token(Dim id) const {
  const std::string* found = model.vocabulary().token(id);
  if (found == nullptr) found = added.token(id);
  if (found == nullptr) refuse("no token has the id {}; the tokenizer's size is {}", id, size());
  return *found;
}

std::optional<TokenId> Pipeline::find(std::string_view token) const {
  const auto id = model.vocabulary().find(token);
  return id ? id : added.find(token);
}

Dim Pipeline::size() const { return std::max(model.vocabulary().end(), added.end()); }

std::string Pipeline::bytes_of(Dim id, bool is_first) const {
  const auto normalized = normalized_forms.find(id);
  std::string text = normalized != normalized_forms.end() ? normalized->second : token(id);
  // An added token is plain text, even if its letters could be read as bytes.
  const bool is_added = special_ids.contains(id) || added.token(id) != nullptr;
  if (decoder.is_byte_level && is_added) text = spell_bytes(text);
  for (const auto& step : decoder.steps) text = step(text, is_first);
  return text;
}

}  // namespace reel::detail
