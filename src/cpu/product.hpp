#pragma once

#include "cpu/bf16.hpp"
#include "cpu/lookahead.hpp"
#include "cpu/row_share.hpp"
#include "reel/dtype.hpp"
#include "reel/modes.hpp"
#include "reel/shape.hpp"

// One matrix product on one thread: the unit that matmul and attention are built from.
namespace reel::detail::host {

/// The multiplications that are worth a task.
constexpr Dim least_product_work = Dim{1} << 18;

/// The size of the fewest equal parts, in whole units, that are no larger than `limit`.
constexpr Dim even_part(Dim size, Dim limit, Dim unit) {
  return size <= limit ? size : round_up(ceil_div(size, ceil_div(size, limit)), unit);
}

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

  Lookahead lookahead(Dim rows, Dim columns) const {
    if (column_stride == 1) return {data, rows, columns, row_stride};
    return row_stride == 1 ? Lookahead(data, columns, rows, column_stride) : Lookahead();
  }
};

/// out = left right + addend, for left [rows, depth] and right [depth, columns] with any strides.
/// `out` and `addend` have consecutive columns. The addend may be absent, a row with stride 0, or
/// `out` itself.
template <class T>
struct Product {
  Dim rows, columns, depth;
  Matrix<T> left, right, out;
  Matrix<T> addend{};
  /// Stands in for an absent `right`, for Engine::tiles only. One of its strides is 1.
  Matrix<Bf16> narrow_right{};
  /// Whether `pair_ahead` has rewritten `right`.
  bool right_is_paired = false;

  Product part(Dim row, Dim column, Dim part_rows, Dim part_columns) const {
    return {part_rows,
            part_columns,
            depth,
            left.from(row, 0),
            right.from(0, column),
            out.from(row, column),
            addend.from(row, column),
            narrow_right.from(0, column)};
  }

  bool is_narrow() const { return narrow_right.data != nullptr; }
};

/// All but `blas` are the tile kernel.
enum class Engine { blas, tiles, bf16, emulated_bf16 };

/// The fastest for a product of this shape, on this CPU.
Engine engine_for(DType dtype, Precision precision, Dim rows, Dim columns);

// None of the three sizes may be 0.
void blas_product(const Product<float>& product);
void blas_product(const Product<double>& product);
/// An element's bits depend on the depth alone, however the rows and columns are cut up.
/// `afterwards` is what the caller will read next.
void tile_product(Engine engine, const Product<float>& product, const Lookahead& afterwards);
/// This thread's part of a product that others work on too.
void tile_product(Engine engine, const Product<float>& product, const RowShare& share);

/// Rewrites a small right factor as a bf16 engine reads it, to save that work in each of many
/// products of at most `rows` rows. Returns false, with nothing changed, where that does not apply.
bool pair_ahead(Engine engine, const Matrix<float>& right, Dim rows, Dim columns, Dim depth);
inline bool pair_ahead(Engine, const Matrix<double>&, Dim, Dim, Dim) { return false; }

template <class T>
void multiply(Engine engine, const Product<T>& product, const Lookahead& afterwards = {}) {
  if constexpr (std::is_same_v<T, float>) {
    if (engine != Engine::blas) return tile_product(engine, product, afterwards);
  }
  blas_product(product);
}

/// Whether the vector target is one for which the tile kernel beats OpenBLAS.
bool has_tile_kernel();
bool has_bf16_instructions();
const char* blas_kernel_name();

}  // namespace reel::detail::host
