#include "models/text_decoder.hpp"

#include "layers/checks.hpp"
#include "models/task_head.hpp"
#include "models/token_models.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

TextDecoder::TextDecoder(const Scope& scope, const TextEncoderOptions& options)
    : start_token_(options.decoder.start_token),
      positions_(position_table(scope["target_positions"],
                                options.max_length + options.position_offset, options.encoder.dim,
                                {})),
      norm_(scope["target_norm"], options.encoder.dim, layer_norm_of(options.encoder)),
      dropout_(scope["target_dropout"], options.embedding_dropout),
      decoder_(scope["decoder"], decoder_options(options.encoder, options.decoder.depth)) {
  require(start_token_ >= 0 && start_token_ < options.vocab,
          "the decoder's start_token {} is not among the {} tokens", start_token_, options.vocab);
  require(!options.positions_after_padding, "a decoder takes no positions_after_padding");
}

std::vector<Dim> TextDecoder::shifted(const PackedTokens& tokens) const {
  std::vector<Dim> ids{start_token_};
  ids.insert(ids.end(), tokens.ids().begin(), tokens.ids().end() - 1);
  for (Dim i = 1; i < tokens.size(); ++i) ids[tokens.boundaries()[i]] = start_token_;
  return ids;
}

Tensor TextDecoder::operator()(const Tensor& x, const Tensor& places, const Tensor& encoded,
                               const Pass& pass, StackInputs inputs) const {
  inputs.context = encoded;
  inputs.context_is_packed = true;
  const Tensor y = dropout_(norm_(positions_ ? x + (*positions_)(places) : x), pass);
  return decoder_(unsqueeze(y, 0), pass, inputs);
}

}  // namespace reel::nn::detail
