#pragma once

#include <cstddef>

#include "core/packable_memory.hpp"
#include "cpu/gemm/epilogue.hpp"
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

/// An engine's Packing has a panel for each `width` rows of the weight.
struct WeightPacking : Packing {
  Dim width;
  /// A weight can have it only if its `in` is a multiple of this.
  Dim in_unit = 1;
  /// Gives `count` elements of a row from `first` on, as they lie when plain. It may be null.
  void (*read_row)(const View& packed, Dim row, Dim first, Dim count, std::byte* to) = nullptr;
};

/// A weight [out, in] that is packed once lies in panels [in, width], one for each `width` rows.
/// The strides of such a right factor hold only for steps of whole panels.
struct PackedWeight {
  /// It is 0 for a factor that is not packed.
  Dim width = 0;
  /// The product's depth is `out`, as in the input's gradient.
  bool is_transposed = false;
  /// Other threads multiply by the same panels. On a Xeon, lines that two cores hold do not stay in
  /// their L2 caches, which halves the speed. So each thread then copies the block that it is at.
  bool is_shared = false;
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
  /// This replaces `left`, as `stored_right` does `right`.
  StoredMatrix stored_left{};
  PackedWeight packed{};
  /// If it is set, the sum of each row of `left` goes here. The rows must be consecutive.
  T* left_sums = nullptr;
  /// It is optional, and `out` starts at this row and column of the result that it works on.
  const Epilogue* epilogue = nullptr;
  Dim first_row = 0, first_column = 0;

  Gemm part(Dim row, Dim column, Dim part_rows, Dim part_columns) const {
    return {part_rows,
            part_columns,
            depth,
            left.from(row, 0),
            right.from(0, column),
            out.from(row, column),
            addend.from(row, column),
            stored_right.from(0, column),
            false,
            stored_left.from(row, 0),
            packed,
            left_sums != nullptr && column == 0 ? left_sums + row : nullptr,
            epilogue,
            first_row + row,
            first_column + column};
  }

  /// The part of the sum from `k` on, which adds to that before it. The last one has the epilogue.
  Gemm depth_part(Dim k, Dim part_depth) const {
    Gemm p = *this;
    p.depth = part_depth;
    p.left = left.from(0, k);
    p.stored_left = stored_left.from(0, k);
    p.right = right.from(k, 0);
    p.stored_right = stored_right.from(k, 0);
    if (k > 0) p.addend = out;
    if (k + part_depth < depth) p.epilogue = nullptr;
    return p;
  }

  bool has_stored_left() const { return stored_left.data != nullptr; }
  bool has_stored_right() const { return stored_right.data != nullptr; }

  Prefetcher left_prefetcher(Dim row, Dim count) const {
    return has_stored_left() ? stored_left.from(row, 0).prefetcher(count, depth)
                             : left.from(row, 0).prefetcher(count, depth);
  }
  Prefetcher right_prefetcher() const {
    return has_stored_right() ? prefetcher_of(stored_right) : prefetcher_of(right);
  }

  Epilogue::Part place() const { return {first_row, first_column, rows, columns}; }
  void run_epilogue() const {
    if (epilogue != nullptr) epilogue->run(place());
  }

 private:
  Prefetcher prefetcher_of(auto x) const {
    if (packed.width == 0) return x.prefetcher(depth, columns);
    // Each panel has one run of memory.
    x.row_stride = packed.width * (packed.is_transposed ? x.row_stride : x.column_stride);
    x.column_stride = 1;
    return x.prefetcher(ceil_div(packed.is_transposed ? depth : columns, packed.width),
                        (packed.is_transposed ? columns : depth) * packed.width);
  }
};

}  // namespace reel::detail::host
