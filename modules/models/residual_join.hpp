#pragma once

#include <optional>

#include "reel/nn/linear.hpp"
#include "reel/nn/stack_options.hpp"

namespace reel::nn::detail {

/// A scaled or gated residual connection.
class ResidualJoin final : public Module {
 public:
  /// Whether the options ask for more than a sum.
  static bool is_needed(const ResidualOptions& options);

  /// `options` are resolved.
  ResidualJoin(const Scope& scope, const StackOptions& options);

  /// Joins a branch's output y to the stream x.
  Tensor operator()(Tensor y, Tensor x, const Pass& pass) const;

 private:
  double constant_;
  Tensor scale_;
  Tensor layer_scale_;
  /// The GRU cell's matrices, each of which stacks the reset gate, the update gate and the
  /// candidate.
  std::optional<Linear> from_branch_;
  std::optional<Linear> from_stream_;
};

}  // namespace reel::nn::detail
