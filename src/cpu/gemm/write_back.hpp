// These add a product's addend to its sums and write them, straight from the registers.
// Highway includes this once for each target.
#if defined(REEL_CPU_GEMM_WRITE_BACK_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_WRITE_BACK_HPP
#undef REEL_CPU_GEMM_WRITE_BACK_HPP
#else
#define REEL_CPU_GEMM_WRITE_BACK_HPP
#endif

#include "cpu/gemm/matrix.hpp"
#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Writes a microkernel's tile, from `column` on. `last` is the place of each row's last vector,
/// full or not.
template <class T, int Rows, int Vectors, class Last>
HWY_INLINE void write_tile(const Gemm<T>& p, Dim column, Vec<T> (&sums)[Rows][Vectors], Last last) {
  constexpr Dim width = lanes<T>;
  T* out = p.out.data + column;
  const Dim out_row = p.out.row_stride;
  const Dim addend_row = p.addend.row_stride;
  if (p.addend.data != nullptr) {
    const T* addend = p.addend.data + column;
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i, addend += addend_row) {
#pragma GCC unroll 4
      for (int j = 0; j < Vectors - 1; ++j) sums[i][j] += load(addend + j * width);
      sums[i][Vectors - 1] += last.load(addend);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i, out += out_row) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors - 1; ++j) store(sums[i][j], out + j * width);
    last.store(sums[i][Vectors - 1], out);
  }
}

/// Writes one dot product.
template <class T>
HWY_INLINE void write_element(const Gemm<T>& p, Dim row, Dim column, T sum) {
  p.out.data[row * p.out.row_stride + column] =
      p.addend.data != nullptr ? sum + p.addend.data[row * p.addend.row_stride + column] : sum;
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
