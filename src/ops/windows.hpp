#pragma once

#include "core/backend.hpp"
#include "reel/tensor.hpp"

// Sliding windows. `unfold` and `fold` are the primitives under convolution, and each is the
// other's adjoint.
namespace reel::detail {

/// An option of a sliding window, with an entry for each of `rank` spatial axes. Throws unless it
/// has one or that many, each at least `least`.
Shape for_each_axis(const Shape& values, Dim rank, Dim least, const char* role);

/// Images [batch, channels, size x 3] as columns [batch, channels * taps, places].
Tensor unfold(const Tensor& images, const Window& window);

/// Adds each element of the columns into its place in images of the given shape.
Tensor fold(const Tensor& columns, const Window& window, const Shape& shape);

/// Convolution by im2col, of those images with weight [out, in / groups, kernel...], as
/// [batch, out, places x 3].
Tensor unfolded_conv(const Tensor& images, const Tensor& weight, Dim groups, const Window& window);

}  // namespace reel::detail
