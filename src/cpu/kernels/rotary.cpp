#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/rotary.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Rotates the pairs (x[c * Step], x[c * Step + apart]).
template <Dim Step, class T>
HWY_INLINE void rotate_pairs(const T* x, const T* cos, const T* sin, Dim pairs, Dim apart, T* out) {
#pragma omp simd
  for (Dim c = 0; c < pairs; ++c) {
    const T a = x[c * Step];
    const T b = x[c * Step + apart];
    out[c * Step] = a * cos[c] - b * sin[c];
    out[c * Step + apart] = b * cos[c] + a * sin[c];
  }
}

/// Returns a view of the first element of each row.
View row_starts(View x) {
  x.shape = x.shape.first(-1);
  x.strides = x.strides.first(-1);
  return x;
}

void rotary(const View& x, const View& cos, const View& sin, bool interleaved, const View& out) {
  const Dim width = x.shape[-1];
  const Dim pairs = cos.shape[-1];
  if (width == 0) return;
  const std::array<View, 4> rows{row_starts(x), row_starts(cos), row_starts(sin), row_starts(out)};
  with_floating_type(x.dtype, [&]<class T>(T) {
    const auto rotate_rows = [&](const Run& run) {
      for (Dim i = 0; i < run.count; ++i) {
        const auto row = [&](std::size_t view) {
          return run.first<T>(view) + i * run.stride[view];
        };
        if (interleaved) {
          rotate_pairs<2>(row(0), row(1), row(2), pairs, 1, row(3));
        } else {
          rotate_pairs<1>(row(0), row(1), row(2), pairs, pairs, row(3));
        }
        std::copy(row(0) + 2 * pairs, row(0) + width, row(3) + 2 * pairs);
      }
    };
    for_each_run({&rows[0], &rows[1], &rows[2], &rows[3]}, rotate_rows, rows_per_task(width));
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(rotary);

void rotary(const View& x, const View& cos, const View& sin, bool interleaved, const View& out) {
  HWY_DYNAMIC_DISPATCH(rotary)(x, cos, sin, interleaved, out);
}

}  // namespace reel::detail::host
#endif
