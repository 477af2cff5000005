#pragma once

#include "reel/tensor.hpp"

// Of equal elements, the first comes first. NaN counts as larger than any number.
namespace reel {

/// The i64 place of the largest element along an axis, which is removed.
Tensor argmax(const Tensor& x, Dim axis = -1, Where where = {});
/// The place of the smallest. NaN wins here too, as it does in `min`.
Tensor argmin(const Tensor& x, Dim axis = -1, Where where = {});

struct TopK {
  Tensor values{};
  Tensor indices{};
};

/// The k largest elements along an axis, largest first.
TopK topk(const Tensor& x, Dim k, Dim axis = -1, Where where = {});

struct SortOptions {
  bool descending = false;
};

/// A stable sort along an axis, with the i64 places that the values came from.
TopK sort(const Tensor& x, Dim axis = -1, SortOptions options = {}, Where where = {});
/// Those places alone.
Tensor argsort(const Tensor& x, Dim axis = -1, SortOptions options = {}, Where where = {});

}  // namespace reel
