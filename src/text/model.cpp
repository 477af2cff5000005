#include "text/model.hpp"

#include <array>

#include "io/json.hpp"
#include "text/stages.hpp"

namespace reel::detail {
namespace {

using ModelRow = StageRow<std::shared_ptr<const TokenizerModel>(const Settings&)>;

constexpr std::array tokenizer_models{
    ModelRow{"BPE", read_bpe},
};

}  // namespace

std::shared_ptr<const TokenizerModel> read_model(const Settings& model) {
  // Old files name no type.
  if (!model.has("type")) return read_bpe(model);
  return row_of(tokenizer_models, model).read(model);
}

Vocabulary read_vocabulary(const Settings& entries) {
  Vocabulary vocabulary;
  for (const auto& entry : entries.json().items()) {
    const TokenId id = as_id(entry.value(), entries, entry.key());
    entries.expect(vocabulary.add(entry.key(), id), entry.key(), "which is another token's id");
  }
  return vocabulary;
}

}  // namespace reel::detail
