#pragma once

#include "reel/nn/attention.hpp"
#include "reel/ops/attention.hpp"

// Attention with learned keys, a zero key, talking heads or top-k scores.
namespace reel::nn::detail {

/// The heads' results [..., heads, n, width], and the scores and the weights if they were wanted.
struct Attended {
  Tensor mixed{};
  Tensor scores{};
  Tensor weights{};
};

/// How queries weigh their keys, beyond what reel::attention does. Each tensor is optional.
struct Weighting {
  /// [kv_heads, count, width], which stand before each sequence's own.
  Tensor learned_keys{};
  Tensor learned_values{};
  /// The [heads, heads] matrices of talking heads.
  Tensor score_mix{};
  Tensor weight_mix{};
  Dim top_k = 0;
  bool zero_key = false;
};

/// Of `inputs`, it reads `previous_scores` and whether the scores or the weights are wanted.
Attended attend_weighted(const Weighting& weighting, const Heads& heads, AttentionOptions options,
                         const AttentionInputs& inputs);

}  // namespace reel::nn::detail
