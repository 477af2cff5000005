#pragma once

#include "core/backend.hpp"
#include "reel/tensor.hpp"

// The two primitives under convolution. Each is the other's adjoint.
namespace reel::detail {

/// Images [batch, channels, size x 3] as columns [batch, channels * taps, places].
Tensor unfold(const Tensor& images, const Window& window);

/// Adds each element of the columns into its place in images of the given shape.
Tensor fold(const Tensor& columns, const Window& window, const Shape& shape);

}  // namespace reel::detail
