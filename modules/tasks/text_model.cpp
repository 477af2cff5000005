#include "reel/nn/text_model.hpp"

#include "core/require.hpp"
#include "tasks/inputs.hpp"

namespace reel::nn {
namespace {

void require_encoder(const PretrainedInfo& info) {
  reel::detail::require(info.encoder.has_value(),
                        "this needs an encoder such as BERT, and {} is {}", info.family, info.kind);
}

}  // namespace

TextModel TextModel::load(const std::string& folder, const PretrainedOptions& options,
                          Where where) {
  const Frame frame("TextModel::load", where);
  Pretrained pretrained = Pretrained::load(folder, options);
  require_encoder(pretrained.info());
  const Tokenizer tokenizer = Tokenizer::load(pretrained.info().tokenizer_folder);
  return {std::move(pretrained), tokenizer};
}

TextModel::TextModel(Pretrained pretrained, const Tokenizer& tokenizer, Where where)
    : pretrained_(std::move(pretrained)), tokenizer_(tokenizer) {
  const Frame frame("TextModel", where);
  const PretrainedInfo info = pretrained_.info();
  require_encoder(info);
  settings_ = info.text;
}

PackedTokens TextModel::pack(const std::vector<std::string>& texts, const InputOptions& options,
                             Where where) const {
  const Frame frame("TextModel::pack", where);
  const reel::detail::InputEncoder inputs(*this, options);
  PackedTokens tokens;
  for (Dim i = 0; i < std::ssize(texts); ++i) {
    const EncodedText text = inputs.encode(texts, i);
    tokens.add(text.ids, text.types, inputs.unpooled());
  }
  return tokens;
}

}  // namespace reel::nn
