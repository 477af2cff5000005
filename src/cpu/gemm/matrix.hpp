#pragma once

#include <cstddef>

#include "cpu/gemm/prefetcher.hpp"
#include "reel/dtype.hpp"
#include "reel/shape.hpp"

// A GEMM is one matrix product on one thread: the unit that matmul and attention are built from.
namespace reel::detail::host {

/// A task is worth its cost from this many multiplications on.
constexpr Dim least_gemm_work = Dim{1} << 18;

/// Returns the size of the fewest equal parts, in whole units, that are no larger than `limit`.
constexpr Dim even_part(Dim size, Dim limit, Dim unit) {
  return size <= limit ? size : round_up(ceil_div(size, ceil_div(size, limit)), unit);
}

/// A Matrix points into memory that it does not own. Its strides are in elements.
template <class T>
struct Matrix {
  T* data = nullptr;
  Dim row_stride = 0;
  Dim column_stride = 1;

  T* at(Dim row, Dim column) const { return data + row * row_stride + column * column_stride; }
  Matrix from(Dim row, Dim column) const {
    return {data == nullptr ? nullptr : at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }

  Prefetcher prefetcher(Dim rows, Dim columns) const {
    return Prefetcher::of_matrix(data, sizeof(T), rows, columns, row_stride, column_stride);
  }
};

/// A StoredMatrix has its elements in a storage dtype, such as bf16.
struct StoredMatrix {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  Dim row_stride = 0;
  Dim column_stride = 1;

  template <class Element>
  Matrix<const Element> as() const {
    return {reinterpret_cast<const Element*>(data), row_stride, column_stride};
  }
  StoredMatrix from(Dim row, Dim column) const {
    if (data == nullptr) return {};
    return {data + (row * row_stride + column * column_stride) * size_of(dtype), dtype, row_stride,
            column_stride};
  }

  Prefetcher prefetcher(Dim rows, Dim columns) const {
    return Prefetcher::of_matrix(data, size_of(dtype), rows, columns, row_stride, column_stride);
  }
};

/// A Gemm asks for out = left right + addend, for left [rows, depth] and right [depth, columns]
/// with any strides. `out` and `addend` have consecutive columns. The addend may be absent, a row
/// with stride 0, or `out` itself.
template <class T>
struct Gemm {
  Dim rows, columns, depth;
  Matrix<T> left, right, out;
  Matrix<T> addend{};
  /// This replaces `right`, for an engine that reads a weight as it is stored.
  StoredMatrix stored_right{};
  /// The engine's `prepack` has rewritten `right`.
  bool right_is_prepacked = false;

  Gemm part(Dim row, Dim column, Dim part_rows, Dim part_columns) const {
    return {part_rows,
            part_columns,
            depth,
            left.from(row, 0),
            right.from(0, column),
            out.from(row, column),
            addend.from(row, column),
            stored_right.from(0, column)};
  }

  bool has_stored_right() const { return stored_right.data != nullptr; }
};

}  // namespace reel::detail::host
