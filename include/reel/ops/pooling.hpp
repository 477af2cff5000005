#pragma once

#include "reel/ops/convolution.hpp"

// Pooling over 1, 2 or 3 spatial axes, for x [batch, channels, size...]. `kernel` and `size` have
// an entry for each of those axes: {2, 2} for images.
namespace reel {

struct MaxPoolOptions {
  /// The default is the kernel.
  PerAxis stride{};
  /// On both sides, and at most half the window. It is never chosen.
  PerAxis padding = 0;
  PerAxis dilation = 1;
  /// A last window may hang over the end, if it starts before the padding there.
  bool ceil_mode = false;
};

/// The largest element of each window. NaN wins, and the first of equal elements gets the gradient.
Tensor max_pool(const Tensor& x, const Shape& kernel, const MaxPoolOptions& options = {},
                Where where = {});

/// The first three are as for `max_pool`.
struct AvgPoolOptions {
  PerAxis stride{};
  PerAxis padding = 0;
  bool ceil_mode = false;
  /// The padding's zeros count in the mean.
  bool count_padding = true;
};

/// The mean of each window.
Tensor avg_pool(const Tensor& x, const Shape& kernel, const AvgPoolOptions& options = {},
                Where where = {});

// These give [batch, channels, size...]. Along an axis of n inputs and m outputs, window i reaches
// from floor(i * n / m) up to ceil((i + 1) * n / m). Sizes of 1 are global pooling.
Tensor adaptive_max_pool(const Tensor& x, const Shape& size, Where where = {});
Tensor adaptive_avg_pool(const Tensor& x, const Shape& size, Where where = {});

}  // namespace reel
