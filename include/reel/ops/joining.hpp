#pragma once

#include <vector>

#include "reel/tensor.hpp"

namespace reel {

/// Joins tensors along an axis. They must agree in every other.
Tensor concat(const std::vector<Tensor>& parts, Dim axis, Where where = {});

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, Dim axis, Where where = {});

/// Copies of x laid side by side, `counts[i]` of them along axis i. There is a count for each axis,
/// and any more come first and add axes.
Tensor repeat(const Tensor& x, const Shape& counts, Where where = {});
/// Each slice along an axis, `count` times in a row.
Tensor repeat_interleave(const Tensor& x, Dim count, Dim axis, Where where = {});
/// Moves the elements `shifts[i]` places up axis `axes[i]`. Those that pass the end come in again
/// at the start.
Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes, Where where = {});

struct PadWidths {
  Dim before = 0;
  Dim after = 0;
};

/// Surrounds x with `value`. `widths` are for the last axes, in the axes' order.
/// A negative width crops.
Tensor pad(const Tensor& x, const std::vector<PadWidths>& widths, Scalar value = 0,
           Where where = {});

}  // namespace reel
