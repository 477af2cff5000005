#include "text/models/model.hpp"

#include "core/require.hpp"
#include "io/json.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

struct ModelRow {
  std::string_view type;
  std::shared_ptr<const TokenizerModel> (*read)(const Settings&, ModelTables&&);
  /// Old files name no type, and are known by a key that only this one has.
  const char* own_key;
};

constexpr std::array tokenizer_models{
    ModelRow{"BPE", read_bpe, "merges"},
    ModelRow{"Unigram", read_unigram, "unk_id"},
    ModelRow{"WordPiece", read_word_piece, "max_input_chars_per_word"},
};

}  // namespace

void TokenizerModel::encode_bytes(std::string_view bytes, Tokens& out) const {
  const std::string spelt = spell_bytes(bytes);
  const std::size_t first = out.spans.size();
  encode(spelt, out);
  unspell_spans(spelt, std::span(out.spans).subspan(first));
}

void unspell_spans(std::string_view spelt, std::span<ByteSpan> spans) {
  if (spans.empty()) return;
  // How many characters have begun by each byte.
  std::vector<std::uint32_t> counts;
  std::uint32_t count = 0;
  for (const char byte : spelt) counts.push_back(count += starts_character(byte) ? 1 : 0);
  const auto at = [&](std::size_t place) { return counts[std::min(place, counts.size() - 1)]; };
  for (ByteSpan& span : spans) span = {at(span.begin) - 1, at(span.end - 1)};
}

ByteIds fallback_ids(const Vocabulary& vocabulary) {
  ByteIds ids;
  for (int byte = 0; byte < 256; ++byte) {
    ids[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte));
  }
  return ids;
}

std::shared_ptr<const TokenizerModel> read_model(const Settings& model, ModelTables&& tables) {
  if (model.has("type")) return row_of(tokenizer_models, model).read(model, std::move(tables));
  for (const ModelRow& row : tokenizer_models) {
    if (model.json().contains(row.own_key)) return row.read(model, std::move(tables));
  }
  refuse("'{}' has a model with no type, and with the keys of none that reel supports",
         model.path());
}

}  // namespace reel::detail
