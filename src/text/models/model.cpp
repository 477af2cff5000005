#include "text/models/model.hpp"

#include <array>

#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

using ModelRow = StageRow<std::shared_ptr<const TokenizerModel>(const Settings&, ModelTables&&)>;

constexpr std::array tokenizer_models{
    ModelRow{"BPE", read_bpe},
};

}  // namespace

std::shared_ptr<const TokenizerModel> read_model(const Settings& model, ModelTables&& tables) {
  // Old files name no type.
  if (!model.has("type")) return read_bpe(model, std::move(tables));
  return row_of(tokenizer_models, model).read(model, std::move(tables));
}

}  // namespace reel::detail
