#pragma once

#include <optional>

#include "reel/nn/dropout.hpp"
#include "reel/nn/embedding.hpp"
#include "reel/nn/linear.hpp"
#include "reel/nn/stack.hpp"
#include "reel/ops/losses.hpp"

namespace reel::nn {

struct LanguageModelOptions {
  Dim vocab = 0;
  /// The rows of a learned position table. With 0 there is no table and no limit.
  Dim max_length = 0;
  StackOptions decoder{};
  /// The token table serves as the head's weight.
  bool tie = true;
  double embedding_dropout = 0;
  /// This row of the token table starts at 0, and looking it up gives it no gradient.
  std::optional<Dim> padding_index{};
  /// Multiplies the rows of the token table as they are looked up.
  double embedding_scale = 1;
  /// Soft-capping turns the logits into cap * tanh(logits / cap). 0 is none.
  double logit_soft_cap = 0;
};

/// head(decoder(tokens(ids) + positions)). Matrices and tables start as N(0, 0.02^2), each
/// branch's last matrix divided by sqrt(2 * depth), and biases at 0.
class LanguageModel final : public Module {
 public:
  LanguageModel(const Scope& scope, const LanguageModelOptions& options, Where where = {});

  /// Maps i64 ids [batch, n] to the next token's logits [batch, n, vocab].
  /// In every call, embeddings [batch, n, dim] may take the place of the ids. They stand for
  /// `tokens()(ids)`, so they are still scaled and given their positions.
  Tensor operator()(const Tensor& ids, const Pass& pass, const StackInputs& inputs = {},
                    Where where = {}) const;

  /// The call's two halves: to [batch, n, dim], and from [..., dim] to [..., vocab].
  Tensor hidden(const Tensor& ids, const Pass& pass, const StackInputs& inputs = {},
                Where where = {}) const;
  Tensor logits(const Tensor& hidden, const Pass& pass, Where where = {}) const;

  /// The cross-entropy of the logits against i64 targets [batch, n], by `linear_cross_entropy`.
  /// No mask drops a target: give padding's `ignore_index`.
  Tensor loss(const Tensor& ids, const Tensor& targets, const Pass& pass,
              const StackInputs& inputs = {}, const CrossEntropyOptions& options = {},
              Where where = {}) const;

  // The parts last as long as the model. A pointer is null if the options leave that part out.
  const Embedding& tokens() const REEL_LIFETIMEBOUND { return tokens_; }
  const Embedding* positions() const REEL_LIFETIMEBOUND {
    return positions_ ? &*positions_ : nullptr;
  }
  const Decoder& decoder() const REEL_LIFETIMEBOUND { return decoder_; }
  const Linear& head() const REEL_LIFETIMEBOUND { return head_; }

  /// The options have every default filled in.
  const LanguageModelOptions& options() const& { return options_; }
  LanguageModelOptions options() const&& { return options(); }

 private:
  LanguageModelOptions options_;
  Embedding tokens_;
  std::optional<Embedding> positions_;
  Dropout dropout_;
  Decoder decoder_;
  Linear head_;
};

}  // namespace reel::nn
