#pragma once

#include <optional>

#include "models/dynamic_bias.hpp"
#include "reel/nn/embedding.hpp"
#include "reel/nn/stack_options.hpp"

namespace reel::nn::detail {

/// What ALiBi, T5's relative positions or the dynamic bias add to the scores of self-attention.
class PositionBias {
 public:
  PositionBias(const Scope& scope, const StackOptions& options, bool causal);

  /// Maps the positions of queries [..., n] and keys [..., m] to [..., heads, n, m].
  Tensor operator()(const Tensor& queries, const Tensor& keys) const;
  /// The same as attention's `distance_bias`, for n tokens whose positions count on.
  Tensor by_distance(Dim n) const;

 private:
  /// ALiBi's slopes are kept negated, as [heads, 1, 1].
  Tensor slopes_;
  /// This gives the table's row for each distance from -max_distance to max_distance.
  Tensor buckets_;
  std::optional<Embedding> table_;
  std::optional<DynamicBias> network_;
};

}  // namespace reel::nn::detail
