#pragma once

#include <optional>

#include "layers/attention_weighting.hpp"

namespace reel::nn::detail {

/// The parameters and steps that AttentionVariants add to a MultiheadAttention.
class AttentionExtras {
 public:
  /// Throws if `options`, whose sizes are resolved, have variants that contradict them.
  static void check(const MultiheadAttentionOptions& options);
  /// Whether a layer needs any.
  static bool are_needed(const AttentionVariants& variants);

  AttentionExtras(const Scope& scope, Dim dim, Dim heads, const MultiheadAttentionOptions& options);

  /// The heads as cosine attention has them.
  Heads normalized(Heads heads) const;

  /// There is none if reel::attention does it all. Throws in an Engine's step if there is one.
  std::optional<Weighting> weighting(const std::optional<RMSNorm>& key_norm, bool is_paged) const;

  /// Scales and gates the heads' results [..., heads, n, width], for the layer's query input.
  Tensor gated(Tensor mixed, const Tensor& query, const Pass& pass) const;

  /// residual + output(merged), with the gate on the output. The residual is optional.
  Tensor projected(const Linear& output, const Tensor& residual, const Tensor& merged,
                   const Pass& pass) const;

 private:
  /// A parameter, which may be stored narrow, in the dtype of the activations.
  Tensor widened(const Tensor& parameter) const;
  Tensor unit_heads(const Tensor& x, Dim groups, const Tensor& scale) const;

  AttentionVariants variants_;
  DType dtype_;
  Dim kv_heads_;
  Tensor query_scale_, key_scale_;
  Tensor learned_keys_, learned_values_;
  Tensor score_mix_, weight_mix_;
  std::optional<Linear> relation_;
  Tensor head_scale_;
  std::optional<Linear> value_gate_;
  std::optional<Linear> output_gate_;
};

}  // namespace reel::nn::detail
