#pragma once

#include "reel/nn/convolution.hpp"
#include "reel/nn/dropout.hpp"
#include "reel/nn/embedding.hpp"
#include "reel/nn/linear.hpp"
#include "reel/nn/stack.hpp"
#include "reel/ops/losses.hpp"

namespace reel::nn {

struct SpeechTransformerOptions {
  Dim vocab = 0;
  /// The most tokens that the decoder reads.
  Dim max_length = 0;
  /// The features of a frame, and the most frames, which is even.
  Dim mels = 0;
  Dim frames = 0;
  /// Both stacks take these. The decoder also cross-attends.
  StackOptions stack{};
  /// The decoder's depth, if it differs from the encoder's.
  Dim decoder_depth = 0;
  double embedding_dropout = 0;
  /// Looking this row up gives it no gradient.
  std::optional<Dim> padding_index{};
  /// The token table serves as the weight of the logits.
  bool tie = true;
};

/// Whisper's encoder-decoder. Two convolutions halve the frames of a spectrogram for the encoder,
/// and each side has a table of positions. Matrices and tables start as N(0, 0.02^2), biases at 0
/// and the encoder's positions as sinusoids.
class SpeechTransformer final : public Module {
 public:
  SpeechTransformer(const Scope& scope, const SpeechTransformerOptions& options, Where where = {});

  /// Maps features [batch, mels, frames] and i64 target [batch, n] to logits [batch, n, vocab].
  Tensor operator()(const Tensor& features, const Tensor& target, const Pass& pass,
                    Where where = {}) const;
  /// The cross-entropy of those against i64 labels [batch, n], as in Transformer::loss.
  Tensor loss(const Tensor& features, const Tensor& target, const Tensor& labels, const Pass& pass,
              const CrossEntropyOptions& options = {}, Where where = {}) const;

  /// The call's two halves. Give `decode` the [batch, frames / 2, dim] of `encode` as its context.
  Tensor encode(const Tensor& features, const Pass& pass, Where where = {}) const;
  Tensor decode(const Tensor& target, const Pass& pass, const StackInputs& inputs,
                Where where = {}) const;

  /// The options have every default filled in.
  const SpeechTransformerOptions& options() const& { return options_; }
  SpeechTransformerOptions options() const&& { return options(); }

 private:
  /// The decoder's output [batch, n, dim].
  Tensor hidden(const Tensor& target, const Pass& pass, const StackInputs& inputs) const;

  SpeechTransformerOptions options_;
  Conv widen_;
  Conv halve_;
  Embedding source_positions_;
  Encoder encoder_;
  Embedding tokens_;
  Embedding target_positions_;
  Dropout dropout_;
  Decoder decoder_;
  Linear head_;
};

}  // namespace reel::nn
