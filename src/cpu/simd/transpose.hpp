// These transpose in vector registers. Highway includes this once for each target.
#if defined(REEL_CPU_SIMD_TRANSPOSE_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_TRANSPOSE_HPP
#undef REEL_CPU_SIMD_TRANSPOSE_HPP
#else
#define REEL_CPU_SIMD_TRANSPOSE_HPP
#endif

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Transposes a square of one vector's width: row(i) gives its rows, and take(j, v) gets its
/// columns.
template <class T>
HWY_INLINE void transpose_square(auto row, auto take) {
  constexpr int size = lanes<T>;
  // GCC cannot inline a NEON vector's constructor into that of a std::array.
  Vec<T> rows[size];
#pragma GCC unroll 16
  for (int i = 0; i < size; ++i) rows[i] = row(i);
#if HWY_TARGET == HWY_AVX2
  // Here a move between a vector's halves is slow, and this needs only one for each result.
  if constexpr (size == 8) {
    const Tag<T> d;
    const auto pairs = [](Vec<T> v) { return hn::BitCast(Tag<double>{}, v); };
    Vec<T> squares[size];
#pragma GCC unroll 2
    for (int i = 0; i < size; i += 4) {
      const auto a = pairs(hn::InterleaveLower(d, rows[i], rows[i + 1]));
      const auto b = pairs(hn::InterleaveLower(d, rows[i + 2], rows[i + 3]));
      const auto c = pairs(hn::InterleaveUpper(d, rows[i], rows[i + 1]));
      const auto e = pairs(hn::InterleaveUpper(d, rows[i + 2], rows[i + 3]));
      squares[i] = hn::BitCast(d, hn::InterleaveLower(Tag<double>{}, a, b));
      squares[i + 1] = hn::BitCast(d, hn::InterleaveUpper(Tag<double>{}, a, b));
      squares[i + 2] = hn::BitCast(d, hn::InterleaveLower(Tag<double>{}, c, e));
      squares[i + 3] = hn::BitCast(d, hn::InterleaveUpper(Tag<double>{}, c, e));
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) take(i, hn::ConcatLowerLower(d, squares[i + 4], squares[i]));
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) take(i + 4, hn::ConcatUpperUpper(d, squares[i + 4], squares[i]));
    return;
  }
#endif
#if HWY_TARGET != HWY_SCALAR
  // Each round moves the lowest bit of a lane's index to the top of its vector's, and the
  // lowest bit of the vector's to the top of the lane's.
#pragma GCC unroll 4
  for (int round = 1; round < size; round *= 2) {
    Vec<T> old[size];
#pragma GCC unroll 16
    for (int i = 0; i < size; ++i) old[i] = rows[i];
#pragma GCC unroll 8
    for (int i = 0; i < size / 2; ++i) {
      rows[i] = hn::ConcatEven(Tag<T>{}, old[2 * i + 1], old[2 * i]);
      rows[i + size / 2] = hn::ConcatOdd(Tag<T>{}, old[2 * i + 1], old[2 * i]);
    }
  }
#endif
#pragma GCC unroll 16
  for (int i = 0; i < size; ++i) take(i, rows[i]);
}

/// This is `transpose` for less than a whole square.
template <class T>
HWY_NOINLINE HWY_FLATTEN void transpose_edge(const T* from, Dim from_stride, Dim rows, Dim columns,
                                             T* to, Dim to_stride) {
  if (rows * columns <= 3 * lanes<T>) {
    for (Dim i = 0; i < rows; ++i) {
      for (Dim j = 0; j < columns; ++j) to[j * to_stride + i] = from[i * from_stride + j];
    }
    return;
  }
  transpose_square<T>(
      [=](Dim i) {
        return TailVector<T>{0, columns}.load(from + std::min(i, rows - 1) * from_stride);
      },
      [=](Dim j, Vec<T> v) {
        if (j < columns) TailVector<T>{0, rows}.store(v, to + j * to_stride);
      });
}

/// Sets to[j][i] = from[i][j], for `from` [rows, columns].
template <class T>
HWY_FLATTEN void transpose(const T* from, Dim from_stride, Dim rows, Dim columns, T* to,
                           Dim to_stride) {
  for (Dim i = 0; i < rows; i += lanes<T>) {
    for (Dim j = 0; j < columns; j += lanes<T>) {
      const T* source = from + i * from_stride + j;
      T* target = to + j * to_stride + i;
      if (rows - i < lanes<T> || columns - j < lanes<T>) {
        transpose_edge(source, from_stride, std::min(lanes<T>, rows - i),
                       std::min(lanes<T>, columns - j), target, to_stride);
      } else {
        transpose_square<T>([=](Dim k) { return load(source + k * from_stride); },
                            [=](Dim k, Vec<T> v) { store(v, target + k * to_stride); });
      }
    }
  }
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
