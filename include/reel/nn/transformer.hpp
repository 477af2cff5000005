#pragma once

#include <optional>

#include "reel/nn/dropout.hpp"
#include "reel/nn/embedding.hpp"
#include "reel/nn/linear.hpp"
#include "reel/nn/norms.hpp"
#include "reel/nn/stack.hpp"
#include "reel/ops/losses.hpp"

namespace reel::nn {

/// How tokens enter and leave a Transformer, where that is not as in the paper.
struct TransformerTokens {
  /// Multiplies the table's rows as they are looked up. The default is sqrt(dim).
  std::optional<double> scale{};
  /// Whether a model with no position tables adds sinusoids.
  bool sinusoids = true;
  /// The position tables have so many more rows, before the first position's.
  Dim position_offset = 0;
  /// Each side has a LayerNorm after its embeddings.
  bool norm = false;
  /// Looking this row up gives it no gradient.
  std::optional<Dim> padding_index{};
  /// On each stack's output.
  double output_dropout = 0;
  /// Multiplies the decoder's output before the logits.
  double output_scale = 1;
  /// If not, the logits come from a `head` of their own.
  bool tie = true;
};

struct TransformerOptions {
  Dim vocab = 0;
  /// The rows of two learned position tables. With 0, positions are sinusoids, with no limit.
  Dim max_length = 0;
  /// Both stacks take these. The decoder also cross-attends.
  StackOptions stack{};
  /// The decoder's depth, if it differs from the encoder's.
  Dim decoder_depth = 0;
  double embedding_dropout = 0;
  TransformerTokens tokens{};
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
  /// In every call, embeddings [batch, length, dim] may stand for `tokens()(ids)` on either side.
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

  // The parts last as long as the model. A pointer is null if the options leave that part out.
  const Embedding& tokens() const REEL_LIFETIMEBOUND { return tokens_; }
  const Embedding* source_positions() const REEL_LIFETIMEBOUND {
    return source_positions_ ? &*source_positions_ : nullptr;
  }
  const Embedding* target_positions() const REEL_LIFETIMEBOUND {
    return target_positions_ ? &*target_positions_ : nullptr;
  }
  const Encoder& encoder() const REEL_LIFETIMEBOUND { return encoder_; }
  const Decoder& decoder() const REEL_LIFETIMEBOUND { return decoder_; }
  const Linear* head() const REEL_LIFETIMEBOUND { return head_ ? &*head_ : nullptr; }

  /// The options have every default filled in.
  const TransformerOptions& options() const& { return options_; }
  TransformerOptions options() const&& { return options(); }

 private:
  /// The decoder's output [batch, n, dim].
  Tensor hidden(const Tensor& source, const Tensor& target, const Pass& pass,
                const TransformerMasks& masks) const;
  Tensor hidden(const Tensor& target, const Pass& pass, const StackInputs& inputs) const;
  Tensor embed(const Tensor& rows, const std::optional<Embedding>& learned,
               const std::optional<LayerNorm>& norm, const Pass& pass,
               const StackInputs& inputs) const;
  Tensor logits(const Tensor& hidden, const Pass& pass) const;

  TransformerOptions options_;
  Embedding tokens_;
  std::optional<Embedding> source_positions_;
  std::optional<Embedding> target_positions_;
  std::optional<LayerNorm> source_norm_;
  std::optional<LayerNorm> target_norm_;
  Dropout dropout_;
  Encoder encoder_;
  Decoder decoder_;
  std::optional<Dropout> output_dropout_;
  std::optional<Linear> head_;
};

}  // namespace reel::nn
