#pragma once

#include <vector>

#include "reel/tensor.hpp"

// These share their input's memory. Only `reshape` and `flatten` copy, when strides cannot do it.
namespace reel {

/// One size may be -1, for whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape, Where where = {});
/// Merges the axes from `first` to `last`, both included.
Tensor flatten(const Tensor& x, Dim first = 0, Dim last = -1, Where where = {});
/// Removes an axis. Throws unless its size is 1.
Tensor squeeze(const Tensor& x, Dim axis, Where where = {});
/// Adds an axis of size 1, which is `axis` of the result.
Tensor unsqueeze(const Tensor& x, Dim axis, Where where = {});

/// Axis i of the result is axis `axes[i]` of x.
Tensor permute(const Tensor& x, const Axes& axes, Where where = {});
/// Swaps two axes.
Tensor transpose(const Tensor& x, Dim a = -2, Dim b = -1, Where where = {});
/// Reverses the order along each of `axes`.
Tensor flip(const Tensor& x, const Axes& axes, Where where = {});

/// Broadcasts x to `shape`. A size of -1 keeps x's.
Tensor expand(const Tensor& x, const Shape& shape, Where where = {});

/// Python's x[start:stop:step] along an axis: negative bounds count from the end, and bounds
/// past an end stop there. The step must be positive.
Tensor slice(const Tensor& x, Dim axis, Dim start, Dim stop, Dim step = 1, Where where = {});
/// One index along an axis, which is removed. A negative index counts from the end.
Tensor select(const Tensor& x, Dim axis, Dim index, Where where = {});
/// Consecutive parts of the given sizes, which must add up to the axis's.
std::vector<Tensor> split(const Tensor& x, Dim axis, const std::vector<Dim>& sizes,
                          Where where = {});

}  // namespace reel
