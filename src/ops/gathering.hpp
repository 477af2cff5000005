#pragma once

#include "reel/tensor.hpp"

// The two primitives under indexing. Each is the other's adjoint. Their callers have resolved the
// axis and checked the indices.
namespace reel::detail {

Tensor gathered(const Tensor& x, Dim axis, const Tensor& indices);

/// Zeros of the given shape, with the source added at the indices.
Tensor scattered(const Tensor& source, Dim axis, const Tensor& indices, const Shape& shape);

}  // namespace reel::detail
