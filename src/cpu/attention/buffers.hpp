// Flash attention's forward and backward passes move rows in and out of these buffers. Highway
// includes this once for each target.
#if defined(REEL_CPU_ATTENTION_BUFFERS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_ATTENTION_BUFFERS_HPP
#undef REEL_CPU_ATTENTION_BUFFERS_HPP
#else
#define REEL_CPU_ATTENTION_BUFFERS_HPP
#endif

#include <utility>

#include "cpu/attention/plan.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/simd/transpose.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// A TileArena hands out buffers from the thread's workspace. Each has a row or a column for every
/// token of a block, and its other side is rounded up to whole vectors.
template <class T>
class TileArena {
 public:
  static Dim padded(Dim width) { return round_up(width, lanes<T>); }

  /// `widths` is the sum of the padded widths of all that will be taken.
  explicit TileArena(Dim widths)
      : next_(workspace<T>(Workspace::attention, widths * attention_block)) {}

  /// Returns [tokens, width].
  Matrix<T> take_rows(Dim width) { return {take(width), padded(width)}; }
  /// Returns [width, tokens].
  Matrix<T> take_columns(Dim width) { return {take(width), attention_block}; }

 private:
  T* take(Dim width) { return std::exchange(next_, next_ + padded(width) * attention_block); }

  T* next_;
};

template <class T>
void clear_rows(const Matrix<T>& buffer, Dim rows) {
  std::fill_n(buffer.data, rows * buffer.row_stride, 0);
}

/// Sets a buffer [rows, padded width] to `factor` times x.
template <class T>
void pack_rows(Matrix<T> x, Dim rows, Dim width, double factor, Matrix<T> buffer) {
  const Vec<T> times = splat<T>(factor);
  for (Dim i = 0; i < rows; ++i) {
    for_each_vector<T>(0, width, [=, from = x.at(i, 0), to = buffer.at(i, 0)](auto at) {
      store(at.load(from) * times, to + at.index);
    });
  }
}

/// Sets a buffer [padded width, rows] to `factor` times x transposed. Spare lanes repeat the last
/// row of x.
template <class T>
HWY_FLATTEN void pack_transposed(Matrix<T> x, Dim rows, Dim width, double factor, T* buffer) {
  const Vec<T> times = splat<T>(factor);
  for (Dim row = 0; row < rows; row += lanes<T>) {
    for_each_vector<T>(0, width, [=, to = buffer + row](auto at) {
      transpose_square<T>(
          [=](Dim i) { return at.load(x.data + std::min(row + i, rows - 1) * x.row_stride); },
          [=](Dim k, Vec<T> v) { store(v * times, to + (at.index + k) * attention_block); });
    });
  }
}

/// Sets row i of x to factor(i) times that of the buffer, which may be x.
template <class T>
HWY_INLINE void unpack_rows(Matrix<T> buffer, Dim rows, Dim width, auto factor, Matrix<T> x) {
  for (Dim i = 0; i < rows; ++i) {
    const Vec<T> times = hn::Set(Tag<T>{}, static_cast<T>(factor(i)));
    for_each_vector<T>(0, width, [=, from = buffer.at(i, 0), to = x.at(i, 0)](auto at) {
      at.store(load(from + at.index) * times, to);
    });
  }
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
