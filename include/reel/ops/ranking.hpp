#pragma once

#include "reel/tensor.hpp"

// Of equal elements, the first comes first. NaN counts as larger than any number.
namespace reel {

/// The i64 place of the largest element along an axis, which is removed.
Tensor argmax(const Tensor& x, Dim axis = -1, Where where = {});

struct TopK {
  Tensor values{};
  Tensor indices{};
};

/// The k largest elements along an axis, largest first. With k the axis's size, it sorts.
TopK topk(const Tensor& x, Dim k, Dim axis = -1, Where where = {});

}  // namespace reel
