#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "reel/nn/cache.hpp"
#include "reel/nn/layer_variants.hpp"
#include "reel/nn/linear.hpp"
#include "reel/nn/norms.hpp"

namespace reel::nn {

namespace detail {
class AttentionExtras;
}

/// A size of 0 takes the default beside it.
struct MultiheadAttentionOptions {
  Dim key_dim = 0;         ///< the key input's width: dim
  Dim value_dim = 0;       ///< the value input's width: dim
  Dim output_dim = 0;      ///< dim
  Dim head_dim = 0;        ///< each query and key head's width: dim / heads, rounded down
  Dim value_head_dim = 0;  ///< each value head's width: head_dim
  Dim kv_heads = 0;        ///< heads, which it must divide

  bool query_bias = false;
  bool key_bias = false;
  bool value_bias = false;
  bool output_bias = false;

  /// QK-norm puts an RMSNorm over each query and key head.
  bool qk_norm = false;
  double norm_eps = 1e-5;
  /// This dropout is on the attention weights.
  double dropout = 0;

  // These two are as in reel::AttentionOptions.
  std::optional<double> scale{};
  double soft_cap = 0;
  /// The norms of `qk_norm` multiply by 1 + weight.
  bool zero_centered_norms = false;
  AttentionVariants variants{};
};

/// Queries [..., heads, n, head_dim], and keys and values [..., kv_heads, m, width].
struct Heads {
  Tensor queries{};
  Tensor keys{};
  Tensor values{};
};

/// What may change from call to call. The first four are as in reel::AttentionOptions. With a
/// batch, `allow` needs the batch axis whenever it has that of the heads.
struct AttentionInputs {
  Tensor allow{};
  Tensor bias{};
  bool causal = false;
  Dim window = 0;
  /// This hook sees this call's heads before the scores, and returns heads of the same shapes.
  std::function<Heads(Heads)> process_heads{};
  /// This call's keys and values are appended to it, and the queries attend to all of it.
  /// Leave `key` and `value` undefined to attend to it as it is.
  KeyValues* cache = nullptr;
  /// These receive the scores before masking, and the weights, each [..., heads, n, m].
  /// Asking for either gives up the fused kernel. Any learned keys have the first columns, which
  /// `bias` may have too and `allow` has not. The zero key has none.
  Tensor* scores = nullptr;
  Tensor* weights = nullptr;
  // These two are as in reel::AttentionOptions.
  Tensor boundaries{};
  Tensor distance_bias{};
  /// i64 [k]. Only these queries' outputs are projected and returned, as [..., k, output_dim].
  Tensor rows{};
  /// This is added to the output, in its projection's own pass.
  Tensor residual{};
  /// An Engine's cache, in place of `cache`. Attention that is not causal is to the context.
  PagedStep* paged = nullptr;
  /// Residual attention adds an earlier layer's `scores`. Unlike `bias`, talking heads mix them.
  Tensor previous_scores{};
};

/// output(attention(query(q), key(k), value(v))), with the projections split into heads.
class MultiheadAttention final : public Module {
 public:
  MultiheadAttention(const Scope& scope, Dim dim, Dim heads,
                     const MultiheadAttentionOptions& options = {}, Where where = {});

  /// Maps query [..., n, dim], key [..., m, key_dim] and value [..., m, value_dim] to
  /// [..., n, output_dim]. For self-attention, give the same tensor three times.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value, const Pass& pass,
                    const AttentionInputs& inputs = {}, Where where = {}) const;

 private:
  Heads project(const Tensor& query, const Tensor& key, const Tensor& value,
                const Pass& pass) const;

  Dim heads_;
  MultiheadAttentionOptions options_;
  Linear query_;
  Linear key_;
  std::optional<Linear> value_;
  Linear output_;
  std::optional<RMSNorm> query_norm_;
  std::optional<RMSNorm> key_norm_;
  /// Only some variants have these.
  std::shared_ptr<const detail::AttentionExtras> extras_;
};

}  // namespace reel::nn
