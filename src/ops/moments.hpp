#pragma once

#include "reel/tensor.hpp"

namespace reel::detail {

/// Two f64 constants, which keep the axes that were summed over.
struct Moments {
  /// The sum of the factor.
  Tensor first;
  /// The sum of factor * (x - centre). Where a given factor is 0, so is the term, whatever x is.
  Tensor second;
};

/// Takes both sums in one pass over a floating x. The axes count from the front. The centre
/// broadcasts along them, and is 0 by default. The factor has x's shape, and is x - centre by
/// default.
Moments moments(const Tensor& x, const Axes& axes, const Tensor& centre = {},
                const Tensor& factor = {});

}  // namespace reel::detail
