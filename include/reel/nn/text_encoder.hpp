#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "reel/nn/dropout.hpp"
#include "reel/nn/embedding.hpp"
#include "reel/nn/head.hpp"
#include "reel/nn/linear.hpp"
#include "reel/nn/norms.hpp"
#include "reel/nn/stack.hpp"

namespace reel::nn {

namespace detail {
class TextDecoder;
class TaskHead;
}  // namespace detail

/// Sequences of any lengths, laid end to end with no padding.
class PackedTokens {
 public:
  /// Appends a sequence. `types` is empty for all zeros, or has each token's type id. Pooling into
  /// an embedding leaves out the first `unpooled` tokens, such as those of a prompt.
  /// Throws if there are no ids.
  void add(const std::vector<Dim>& ids, const std::vector<Dim>& types = {}, Dim unpooled = 0,
           Where where = {});

  /// The number of sequences.
  Dim size() const { return static_cast<Dim>(unpooled_.size()); }
  const std::vector<Dim>& ids() const REEL_LIFETIMEBOUND { return ids_; }
  const std::vector<Dim>& types() const REEL_LIFETIMEBOUND { return types_; }
  /// Sequence i is the tokens from boundaries()[i] up to boundaries()[i + 1].
  const std::vector<Dim>& boundaries() const REEL_LIFETIMEBOUND { return boundaries_; }
  const std::vector<Dim>& unpooled() const REEL_LIFETIMEBOUND { return unpooled_; }

 private:
  std::vector<Dim> ids_;
  std::vector<Dim> types_;
  std::vector<Dim> boundaries_{0};
  std::vector<Dim> unpooled_;
};

/// How a sequence's tokens become one vector. `mean_sqrt_length` is the sum over the square root
/// of the length, and `weighted_mean` weighs the tokens by 1, 2, 3, ...
enum class Pooling { first, max, mean, mean_sqrt_length, weighted_mean, last };

/// A Dense layer of a head.
struct HeadLayer {
  /// The default is the input's width.
  Dim dim = 0;
  Activation activation = Activation::tanh;
  bool bias = true;

  friend bool operator==(const HeadLayer&, const HeadLayer&) = default;
};

/// A head's steps, in their order. The logits come last, for every task but `embed`.
struct HeadOptions {
  /// For `embed` and `classify`. Several results are joined. The default is the mean for an
  /// embedding, and the first token for a classifier.
  std::vector<Pooling> pooling{};
  double input_dropout = 0;
  std::vector<HeadLayer> dense{};
  /// A LayerNorm, with the encoder's eps and bias.
  bool norm = false;
  double dropout = 0;
  /// Scales an embedding to length 1.
  bool normalize = false;
  bool logit_bias = true;
};

/// As in BART's classifier, a causal decoder may read each sequence again, one token behind, while
/// it attends to the encoder's output. Its states take the encoder's place.
struct TextDecoderOptions {
  /// With 0 there is none. Its other options are the encoder's.
  Dim depth = 0;
  Dim start_token = 0;
};

struct TextEncoderOptions {
  Dim vocab = 0;
  /// The most tokens in a sequence, each with a row of a learned position table. With 0 there is
  /// no table and no limit.
  Dim max_length = 0;
  StackOptions encoder{};
  Head head{};
  HeadOptions head_layers{};
  /// The rows of the table of token types. With 0 there is none, and types are ignored.
  Dim token_types = 0;
  double embedding_dropout = 0;
  /// This row of the token table starts at 0, and looking it up gives it no gradient.
  std::optional<Dim> padding_index{};
  /// Positions count from padding_index + 1, as in RoBERTa, so the table has so many more rows.
  bool positions_after_padding = false;
  /// The token table serves as the weight of the `mask` task's logits.
  bool tie = true;
  /// The position table has so many more rows, before the first position's.
  Dim position_offset = 0;
  TextDecoderOptions decoder{};
};

/// BERT's skeleton: head(encoder(norm(tokens + positions + types))), on packed sequences.
/// Matrices and tables start as N(0, 0.02^2), and biases at 0. The head's parameters are named
/// "task_head.*", but for the `mask` task's logits, which are "head.*".
class TextEncoder final : public Module {
 public:
  TextEncoder(const Scope& scope, const TextEncoderOptions& options, Where where = {});

  /// The head's output: [sequences, width] for `embed`, [sequences, labels] for `classify`,
  /// [tokens, labels] for `tag`, [tokens, 2] for `answer` and [tokens, vocab] for `mask`.
  /// Throws if there is no sequence, or one is longer than max_length.
  Tensor operator()(const PackedTokens& tokens, const Pass& pass, Where where = {}) const;
  /// Only the given rows of that output, such as those of the masked tokens, for the tasks that
  /// have a row for each token. The others' logits are not computed.
  Tensor at(const PackedTokens& tokens, const std::vector<Dim>& rows, const Pass& pass,
            Where where = {}) const;
  /// The encoder's output, as [tokens, dim].
  Tensor hidden(const PackedTokens& tokens, const Pass& pass, Where where = {}) const;

  /// The call and `hidden`, with embeddings [tokens, dim] in place of the token table's rows.
  /// `tokens` still gives the sequences' bounds, positions and types.
  Tensor operator()(const PackedTokens& tokens, const Tensor& embeddings, const Pass& pass,
                    Where where = {}) const;
  Tensor hidden(const PackedTokens& tokens, const Tensor& embeddings, const Pass& pass,
                Where where = {}) const;

  /// The size of the last axis of the head's output.
  Dim output_dim() const;

  // The parts last as long as the model. A pointer is null if the options leave that part out.
  const Embedding& tokens() const REEL_LIFETIMEBOUND { return tokens_; }
  const Embedding* positions() const REEL_LIFETIMEBOUND {
    return positions_ ? &*positions_ : nullptr;
  }
  const Embedding* types() const REEL_LIFETIMEBOUND { return types_ ? &*types_ : nullptr; }
  const Encoder& encoder() const REEL_LIFETIMEBOUND { return encoder_; }

  /// The options have every default filled in.
  const TextEncoderOptions& options() const& { return options_; }
  TextEncoderOptions options() const&& { return options(); }

 private:
  /// The given rows of `hidden`, or all if there are none. The embeddings are optional.
  Tensor encode(const PackedTokens& tokens, const Tensor& embeddings, const std::vector<Dim>* rows,
                const Pass& pass) const;
  Tensor apply_head(const Tensor& x, const Pass& pass) const;

  TextEncoderOptions options_;
  Embedding tokens_;
  std::optional<Embedding> positions_;
  std::optional<Embedding> types_;
  LayerNorm norm_;
  Dropout dropout_;
  Encoder encoder_;
  std::shared_ptr<const detail::TaskHead> task_head_;
  std::optional<Linear> head_;
  std::shared_ptr<const detail::TextDecoder> decoder_;
};

}  // namespace reel::nn
