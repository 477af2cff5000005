#pragma once

#include "reel/tensor.hpp"

// Resizing over 1, 2 or 3 spatial axes, for x [batch, channels, size...].
namespace reel {

/// `linear` is bilinear over two axes and trilinear over three. `nearest` takes the element at the
/// start of an output's cell, and `nearest_exact` the one at its centre, as Pillow does.
enum class Interpolation { nearest, nearest_exact, linear, bicubic };

struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;
  /// The centres of the corner elements line up, instead of their outer edges.
  bool align_corners = false;
  /// The filter widens when shrinking, and `bicubic` is Pillow's cubic.
  bool antialias = false;
};

/// x resized to [batch, channels, size...], as by PyTorch's `interpolate`. The nearest modes take
/// any dtype, and refuse `align_corners` and `antialias`.
Tensor interpolate(const Tensor& x, const Shape& size, const InterpolateOptions& options = {},
                   Where where = {});

/// `interpolate` with a scale factor: each spatial size becomes floor(size * factor), and the
/// outputs lie 1 / factor apart. A factor below 1 shrinks.
Tensor upsample(const Tensor& x, double factor, const InterpolateOptions& options = {},
                Where where = {});

}  // namespace reel
