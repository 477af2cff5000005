#include "reel/nn/text_model.hpp"

#include "core/require.hpp"
#include "tasks/inputs.hpp"

namespace reel::nn {
namespace {

Pretrained checked_encoder(Pretrained pretrained, Where where) {
  const Frame frame("TextModel", where);
  const PretrainedInfo info = pretrained.info();
  reel::detail::require(info.kind == ModelKind::text_encoder,
                        "this needs an encoder such as BERT, and {} is {}", info.family,
                        to_string(info.kind));
  return pretrained;
}

}  // namespace

TextModel::TextModel(Pretrained pretrained, Where where)
    : pretrained_(checked_encoder(std::move(pretrained), where)),
      tokenizer_(pretrained_.load_tokenizer(where)),
      settings_(pretrained_.info().text) {}

TextModel::TextModel(Pretrained pretrained, const Tokenizer& tokenizer, Where where)
    : pretrained_(checked_encoder(std::move(pretrained), where)),
      tokenizer_(tokenizer),
      settings_(pretrained_.info().text) {}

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
