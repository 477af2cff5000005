#pragma once

#include <optional>
#include <variant>

#include "models/residual_join.hpp"
#include "models/stack_variants.hpp"
#include "models/token_shift.hpp"
#include "reel/nn/attention.hpp"
#include "reel/nn/experts.hpp"
#include "reel/nn/feed_forward.hpp"
#include "reel/nn/scale_norm.hpp"
#include "reel/nn/stack_options.hpp"

namespace reel::nn::detail {

/// The kind of norm that a stack's options ask for.
class StackNorm {
 public:
  StackNorm(const Scope& scope, const StackOptions& options);

  Tensor operator()(const Tensor& x) const;

 private:
  std::variant<LayerNorm, RMSNorm, ScaleNorm> norm_;
};

/// What a sublayer needs beside x. A feed-forward one needs only `shift` and `real`.
struct SublayerInputs {
  AttentionInputs attention{};
  /// Cross-attention reads this, unless the cache has it.
  Tensor context{};
  /// This mask is bool [batch, n, 1]. Attention adds nothing at padding, and experts are not
  /// balanced on it.
  Tensor real{};
  bool wants_scores = false;
  bool wants_weights = false;
  /// Self-attention reads this before x.
  Tensor memory{};
  ShiftInputs shift{};
};

struct SublayerOutputs {
  Tensor y{};
  Tensor scores{};
  Tensor weights{};
  /// The branch's own output, in a stack with a dual residual.
  Tensor branch{};
};

/// One residual step: a branch of attention or feed-forward, with its norms and its dropout.
class Sublayer final : public Module {
 public:
  /// `kind` is a letter of `sublayer_order`, and `options` are resolved. `own` and `settings` say
  /// where it departs from them.
  Sublayer(const Scope& scope, char kind, const StackOptions& options,
           const AttentionOverrides& own, const SublayerSettings& settings);

  SublayerOutputs operator()(const Tensor& x, const Pass& pass, const SublayerInputs& inputs) const;

  char kind() const { return kind_; }
  /// Draws whether layer dropout leaves this sublayer out.
  bool is_skipped(const Pass& pass) const;

 private:
  /// Adds `residual` to its result, if that is defined.
  SublayerOutputs branch(const Tensor& x, const Tensor& residual, const Pass& pass,
                         const SublayerInputs& inputs) const;

  char kind_;
  bool norm_is_last_;
  bool counts_half_;
  bool keeps_branch_;
  double layer_dropout_;
  std::optional<StackNorm> norm_;
  std::optional<MultiheadAttention> attention_;
  std::optional<FeedForward> feed_forward_;
  std::optional<MixtureOfExperts> experts_;
  std::optional<StackNorm> output_norm_;
  std::optional<Dropout> dropout_;
  std::optional<TokenShift> shift_;
  std::optional<ResidualJoin> join_;
};

}  // namespace reel::nn::detail
