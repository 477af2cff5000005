#pragma once

#include <optional>

#include "reel/key.hpp"
#include "reel/tensor.hpp"

namespace reel {

/// The n queries line up with the last n of the m keys.
struct AttentionOptions {
  /// bool, broadcast to [..., heads, n, m]. True lets a query see a key.
  Tensor allow{};
  /// Added to the scores, broadcast to [..., heads, n, m].
  Tensor bias{};
  /// A query sees no later key.
  bool causal = false;
  /// A query sees only keys less than this far from it. 0 is no limit.
  Dim window = 0;
  /// The default is 1 / sqrt(d).
  std::optional<double> scale{};
  /// Dropout on the weights, which needs a key.
  double dropout = 0;
  std::optional<Key> key{};
  /// Soft-capping turns the scaled scores into cap * tanh(scores / cap), before the bias is added.
  /// 0 is none. It gives up the fused kernel.
  double soft_cap = 0;
  /// For sequences packed end to end (flash attention's cu_seqlens): i64 [sequences + 1], rising
  /// from 0 to n, which must equal m. A query sees only the keys of its own sequence, and without
  /// dropout the bits of its result do not depend on the other sequences. One may be empty.
  Tensor boundaries{};
  /// A relative position bias, as T5's or ALiBi: [heads or 1, 2 * reach + 1]. A score gains column
  /// reach + clamp(the key's position - the query's, -reach, reach).
  Tensor distance_bias{};
};

/// softmax(scale * q k^T + bias) v, for q [..., heads, n, d], k [..., kv_heads, m, d] and
/// v [..., kv_heads, m, e]. Query head h uses key head h / (heads / kv_heads). A query that may
/// see no key gives zeros. Throws unless kv_heads divides heads.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options = {}, Where where = {});

// The three steps that define `attention`, for a caller who needs what lies between them. Give
// both of the first two the same options. Unlike `attention`, they hold all n x m scores.

/// scale * q k^T + bias + distance_bias, as [..., heads, n, m].
Tensor attention_scores(const Tensor& q, const Tensor& k, const AttentionOptions& options = {},
                        Where where = {});
/// The softmax over the keys that each query may see, then dropout.
Tensor attention_weights(const Tensor& scores, const AttentionOptions& options = {},
                         Where where = {});
/// weights v, as [..., heads, n, e].
Tensor attention_output(const Tensor& weights, const Tensor& v, Where where = {});

}  // namespace reel
