#pragma once

#include "core/tensor_impl.hpp"
#include "reel/gradients.hpp"

namespace reel::detail {

/// The engine and the optimizers reach into Gradients through this, without copying one.
struct GradientStore {
  /// With no gradient, it notes that x was skipped on purpose.
  static void add(Gradients& gradients, const Tensor& x, Tensor gradient);
  /// Says whether x has a gradient, or was skipped.
  static bool knows(const Gradients& gradients, const Tensor& x);
  /// Removes and returns x's gradient, or an undefined tensor.
  static Tensor take(Gradients& gradients, const Tensor& x);

  /// x's gradient is `unscaled` times `scale`, an f64 scalar, if that is defined.
  static const Tensor& unscaled(const Gradients& gradients, const Tensor& x);
  static const Tensor& scale(const Gradients& gradients) { return Access::scale(gradients); }
};

/// Returns x times an optional f64 scalar from any device.
Tensor scaled(const Tensor& x, const Tensor& scale);

/// The sum is over all the parts. It is an f64 scalar, where the square of no f32 overflows.
Tensor sum_squares(const std::vector<Tensor>& parts);

}  // namespace reel::detail
