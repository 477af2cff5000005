// Packing copies blocks of the factors into the order in which a microkernel reads them. Highway
// includes this once for each target.
#if defined(REEL_CPU_GEMM_PACKING_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_PACKING_HPP
#undef REEL_CPU_GEMM_PACKING_HPP
#else
#define REEL_CPU_GEMM_PACKING_HPP
#endif

#include "cpu/gemm/matrix.hpp"
#include "cpu/gemm/row_scheduler.hpp"
#include "cpu/simd/transpose.hpp"
#include "cpu/simd/widen.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Rows that are further apart than this share too few of the cache's sets.
inline constexpr Dim compact_stride = 128;

/// A block of the right factor lies in panels [depth, Width], one for each tile along its edge.
template <Dim Width, class T = float>
struct Panels {
  Matrix<T> first;
  /// Each panel starts this far after the one before.
  Dim step;

  static Panels in(T* buffer, Dim depth) { return {{buffer, Width}, depth * Width}; }

  T* operator[](Dim index) const { return first.data + index * step; }
  T* at(Dim k, Dim column) const {
    return (*this)[column / Width] + k * first.row_stride + column % Width;
  }
};

template <class T>
bool has_whole_vectors(const Matrix<T>& right, Dim columns) {
  return right.column_stride == 1 && columns % lanes<T> == 0;
}

/// Packs an x whose columns are consecutive.
template <class From, Dim Width, class T>
void pack_rows(const Matrix<From>& x, Dim depth, Dim columns, Panels<Width, T> packed) {
  const auto read = [](auto at, const From* row) {
    if constexpr (std::is_same_v<From, T>) {
      return at.load(row);
    } else {
      return load_widened(at, row);
    }
  };
  // A few rows at a time write a longer run of each panel, as the panels may share the cache's
  // sets.
  constexpr Dim together = 8;
  for (Dim first = 0; first < depth; first += together) {
    const Dim end = std::min(depth, first + together);
    for_each_vector<T>(0, columns, [=, stride = x.row_stride, row = x.at(first, 0)](auto at) {
      T* to = packed.at(first, at.index);
      for (Dim k = 0; k < end - first; ++k) store(read(at, row + k * stride), to + k * Width);
    });
  }
}

/// Packs an x whose rows are consecutive. Spare lanes repeat the last column.
template <class T, Dim Width>
HWY_FLATTEN void pack_columns(Matrix<T> x, Dim depth, Dim columns, Panels<Width> packed) {
  for (Dim column = 0; column < columns; column += lanes<float>) {
    for_each_vector<float>(0, depth, [=, to = packed.at(0, column)](auto at) {
      transpose_square<float>(
          [=](Dim j) { return load_widened(at, x.at(0, std::min(column + j, columns - 1))); },
          [=](Dim k, Vec<float> v) {
            if (at.index + k < depth) store(v, to + (at.index + k) * Width);
          });
    });
  }
}

/// Packs one panel from an x whose columns are not consecutive.
template <Dim Width, class T>
void gather_panel(const Matrix<T>& x, Dim depth, Dim columns, T* to) {
  if (columns % lanes<T> != 0) std::fill_n(to, depth * Width, 0);
  if (x.row_stride == 1) return transpose(x.data, x.column_stride, columns, depth, to, Width);
  for (Dim k = 0; k < depth; ++k) {
    for (Dim j = 0; j < columns; ++j) to[k * Width + j] = *x.at(k, j);
  }
}

/// Returns x [depth, columns] as panels, with zeros up to the end of the last vector. It is read in
/// place where it lies well already, or where it `is_seldom_read`, and packing would not pay.
template <Dim Width, class T>
Panels<Width, T> pack_right(Matrix<T> x, Dim depth, Dim columns, bool is_seldom_read, T* buffer) {
  if (has_whole_vectors(x, columns) && (x.row_stride <= Width || is_seldom_read)) return {x, Width};
  const auto packed = Panels<Width, T>::in(buffer, depth);
  if (x.column_stride == 1) pack_rows(x, depth, columns, packed);
  for (Dim column = 0; x.column_stride != 1 && column < columns; column += Width) {
    gather_panel<Width>(x.from(0, column), depth, std::min(Width, columns - column),
                        packed[column / Width]);
  }
  return packed;
}

/// Widens x to f32 as it packs it. Its dtype is widenable, and one of its strides is 1.
template <Dim Width>
Panels<Width> pack_stored_right(const StoredMatrix& x, Dim depth, Dim columns, float* buffer) {
  const auto packed = Panels<Width>::in(buffer, depth);
  with_widenable_type(x.dtype, [&]<class T>(T) {
    x.column_stride == 1 ? pack_rows(x.as<T>(), depth, columns, packed)
                         : pack_columns(x.as<T>(), depth, columns, packed);
  });
  return packed;
}

/// A packed group of rows is [depth, packed_left_step].
inline constexpr Dim packed_left_step = RowScheduler::most_rows;

/// A group of rows is read in place, unless it is transposed with a long stride.
template <class T>
Matrix<T> pack_left(Matrix<T> x, Dim rows, Dim depth, T* buffer) {
  if (x.row_stride != 1 || x.column_stride <= compact_stride) return x;
  const Matrix<T> packed{buffer, 1, packed_left_step};
  for (Dim k = 0; k < depth; ++k) {
    for_each_vector<T>(0, rows, [from = x.at(0, k), to = packed.at(0, k)](auto at) {
      store(at.load(from), to + at.index);
    });
  }
  return packed;
}

/// Adds up each row of x, whose rows are consecutive, into `sums` or onto it.
template <class T>
void sum_rows(Matrix<T> x, Dim rows, Dim depth, bool is_first, T* sums) {
  for_each_vector<T>(0, rows, [=](auto at) {
    Vec<T> even = splat<T>(0);
    Vec<T> odd = even;
    for (Dim k = 0; k + 1 < depth; k += 2) {
      even += at.load(x.at(0, k));
      odd += at.load(x.at(0, k + 1));
    }
    if (depth % 2 != 0) even += at.load(x.at(0, depth - 1));
    at.store(is_first ? even + odd : even + odd + at.load(sums), sums);
  });
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
