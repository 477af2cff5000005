#pragma once

#include <vector>

#include "reel/nn/linear.hpp"
#include "reel/nn/norms.hpp"
#include "reel/nn/stack_options.hpp"

namespace reel::nn::detail {

/// The dynamic position bias of CrossFormer and Swin V2: a small network of the distance.
class DynamicBias final : public Module {
 public:
  /// `options` are resolved.
  DynamicBias(const Scope& scope, const StackOptions& options, bool causal);

  /// Maps how far keys are behind their queries, as i64 [...], to [..., heads].
  Tensor operator()(const Tensor& behind) const;
  /// Attention's `distance_bias`, for distances up to n.
  Tensor by_distance(Dim n) const;

 private:
  Tensor network(const Tensor& behind) const;

  bool causal_;
  bool log_distance_;
  /// The last layer gives the biases, and each of the others may have a norm.
  std::vector<Linear> layers_;
  std::vector<LayerNorm> norms_;
};

}  // namespace reel::nn::detail
