#pragma once

#include "reel/nn/text_encoder.hpp"

namespace reel::nn::detail {

/// The decoder of BART's classifier, which reads the same text as the encoder. Its parameters are
/// named as in a Transformer.
class TextDecoder {
 public:
  /// `options` are resolved.
  TextDecoder(const Scope& scope, const TextEncoderOptions& options);

  /// Each sequence behind the start token, and without its last one.
  std::vector<Dim> shifted(const PackedTokens& tokens) const;

  /// Maps the embeddings x [n, dim] of those to [1, rows, dim]. `places` are their rows of the
  /// position table, and `encoded` is [1, n, dim].
  Tensor operator()(const Tensor& x, const Tensor& places, const Tensor& encoded, const Pass& pass,
                    StackInputs inputs) const;

  Decoder& stack() { return decoder_; }

 private:
  Dim start_token_;
  std::optional<Embedding> positions_;
  LayerNorm norm_;
  Dropout dropout_;
  Decoder decoder_;
};

}  // namespace reel::nn::detail
