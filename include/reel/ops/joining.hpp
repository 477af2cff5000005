#pragma once

#include <vector>

#include "reel/tensor.hpp"

namespace reel {

/// Joins tensors along an axis. They must agree in every other.
Tensor concat(const std::vector<Tensor>& parts, Dim axis, Where where = {});

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, Dim axis, Where where = {});

struct PadWidths {
  Dim before = 0;
  Dim after = 0;
};

/// Surrounds x with `value`. `widths` are for the last axes, in the axes' order.
/// A negative width crops.
Tensor pad(const Tensor& x, const std::vector<PadWidths>& widths, Scalar value = 0,
           Where where = {});

}  // namespace reel
