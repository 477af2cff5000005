#pragma once

#include "ops/sample.hpp"

namespace reel::test {

/// How a tensor lies in memory. Gaps hold NaN, or an index that is out of range.
/// An expanded tensor repeats its first slice, so those two change the values.
enum class Layout {
  contiguous,
  spaced_elements,
  spaced_rows,
  transposed,
  flipped,
  expanded_first,
  expanded_last,
};
inline constexpr Dim layout_count = 7;

Tensor lay_out(const Tensor& x, Layout layout);

/// The op's result, then the gradient of each floating input under a random seed.
Tensors evaluate(const Sample& sample, const Tensors& inputs, Layout seed = Layout::contiguous);

/// What `evaluate` must give: the op's composition in f64, on contiguous copies.
Tensors expected_of(const Sample& sample, const Tensors& inputs, Layout seed = Layout::contiguous);

/// Checks that results computed in `dtype` agree with the expected ones up to rounding.
void check_agreement(const Tensors& got, const Tensors& want, DType dtype);

/// Leaves NaN in the blocks that the allocator will next hand out for tensors like x.
void poison_memory_like(const Tensor& x);

}  // namespace reel::test
