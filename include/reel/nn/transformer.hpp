#pragma once

#include <optional>

#include "reel/nn/dropout.hpp"
#include "reel/nn/embedding.hpp"
#include "reel/nn/stack.hpp"
#include "reel/ops/losses.hpp"

namespace reel::nn {

struct TransformerOptions {
  Dim vocab = 0;
  /// The rows of two learned position tables. With 0, positions are sinusoids, with no limit.
  Dim max_length = 0;
  /// Both stacks take these. The decoder also cross-attends.
  StackOptions stack{};
  /// The decoder's depth, if it differs from the encoder's.
  Dim decoder_depth = 0;
  double embedding_dropout = 0;
};

/// The paper's two models. Its recipe adds a label smoothing of 0.1 to the loss.
TransformerOptions transformer_base(Dim vocab);
TransformerOptions transformer_big(Dim vocab);

/// bool [batch, length] each, true for real tokens.
struct TransformerMasks {
  Tensor source{};
  Tensor target{};
};

/// The encoder-decoder of "Attention Is All You Need". One table embeds source and target, scaled
/// by sqrt(dim), and gives the logits. It starts as N(0, 1 / dim), and matrices Glorot uniform.
class Transformer final : public Module {
 public:
  Transformer(const Scope& scope, const TransformerOptions& options, Where where = {});

  /// Maps i64 source [batch, m] and target [batch, n], already shifted, to [batch, n, vocab].
  Tensor operator()(const Tensor& source, const Tensor& target, const Pass& pass,
                    const TransformerMasks& masks = {}, Where where = {}) const;

  /// The cross-entropy of the call's logits against i64 labels [batch, n], in less time and
  /// memory: see linear_cross_entropy. No mask drops a label: give padding's `ignore_index`.
  Tensor loss(const Tensor& source, const Tensor& target, const Tensor& labels, const Pass& pass,
              const TransformerMasks& masks = {}, const CrossEntropyOptions& options = {},
              Where where = {}) const;

  /// The call's two halves. Give `decode` the result of `encode` as its context.
  Tensor encode(const Tensor& source, const Pass& pass, const StackInputs& inputs = {},
                Where where = {}) const;
  Tensor decode(const Tensor& target, const Pass& pass, const StackInputs& inputs,
                Where where = {}) const;

  /// The options have every default filled in.
  const TransformerOptions& options() const& { return options_; }
  TransformerOptions options() const&& { return options(); }

 private:
  /// The decoder's output [batch, n, dim].
  Tensor hidden(const Tensor& source, const Tensor& target, const Pass& pass,
                const TransformerMasks& masks) const;
  Tensor hidden(const Tensor& target, const Pass& pass, const StackInputs& inputs) const;
  Tensor embed(const Tensor& ids, const std::optional<Embedding>& learned, const Pass& pass,
               const StackInputs& inputs) const;

  TransformerOptions options_;
  Embedding tokens_;
  std::optional<Embedding> source_positions_;
  std::optional<Embedding> target_positions_;
  Dropout dropout_;
  Encoder encoder_;
  Decoder decoder_;
};

}  // namespace reel::nn
