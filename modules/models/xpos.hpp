#pragma once

#include "reel/tensor.hpp"

namespace reel::nn::detail {

/// What xPos multiplies a query's pairs of channels by, and divides a key's by, as
/// [..., length, dims / 2] for i64 positions [..., length]. They count from position 0 and not from
/// the middle of the text, so that a cached key stays valid. Throws if they would leave the dtype's
/// range.
Tensor xpos_factors(const Tensor& positions, Dim dims, double scale_base, DType dtype);

}  // namespace reel::nn::detail
