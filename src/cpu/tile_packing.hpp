// Lays blocks of the factors out as the tile kernel reads them best. Included once for each target.
#if defined(REEL_CPU_TILE_PACKING_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_TILE_PACKING_HPP
#undef REEL_CPU_TILE_PACKING_HPP
#else
#define REEL_CPU_TILE_PACKING_HPP
#endif

#include "cpu/allocator.hpp"
#include "cpu/row_share.hpp"
#include "cpu/simd_bf16.hpp"
#include "cpu/tile_kernel.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

// A block of the right factor fills about half of the second-level cache.
inline constexpr Dim block_depth = is_wide ? 384 : 256;
inline constexpr Dim block_columns = is_wide ? 384 : 256;
/// Rows that are further apart than this share too few of the cache's sets.
inline constexpr Dim compact_stride = 128;

/// The right factor in panels, one for each tile along its edge.
struct Panels {
  Matrix<float> first;
  /// From one panel to the next.
  Dim step;

  float* operator[](Dim index) const { return first.data + index * step; }
  float* at(Dim k, Dim column) const {
    return (*this)[column / tile_columns] + k * first.row_stride + column % tile_columns;
  }
};

/// For x with consecutive columns.
template <class T>
void pack_rows(const Matrix<T>& x, Dim depth, Dim columns, Panels packed) {
  for (Dim k = 0; k < depth; ++k) {
    for_each_vector<float>(0, columns, [=, from = x.at(k, 0)](auto at) {
      store(load_widened(at, from), packed.at(k, at.index));
    });
  }
}

/// For x with consecutive rows. Spare lanes repeat the last column.
HWY_FLATTEN inline void pack_columns(Matrix<Bf16> x, Dim depth, Dim columns, Panels packed) {
  for (Dim column = 0; column < columns; column += lanes<float>) {
    for_each_vector<float>(0, depth, [=, to = packed.at(0, column)](auto at) {
      transpose_square<float>(
          [=](Dim j) { return load_widened(at, x.at(0, std::min(column + j, columns - 1))); },
          [=](Dim k, Vec<float> v) {
            if (at.index + k < depth) store(v, to + (at.index + k) * tile_columns);
          });
    });
  }
}

inline bool has_whole_vectors(const Matrix<float>& right, Dim columns) {
  return right.column_stride == 1 && columns % lanes<float> == 0;
}

/// The thread's memory for packed factors. Taken ahead, as failing later would strand the others.
template <Engine Kind>
class Packer {
 public:
  static constexpr bool in_pairs = Kind != Engine::tiles;

  /// The depth that the kernel sees.
  static Dim steps(Dim depth) { return in_pairs ? ceil_div(depth, 2) : depth; }

  /// Each block of columns pairs the left factor anew, so a shallow block is made wider.
  static Dim most_columns(Dim depth) {
    return in_pairs ? block_depth / steps(depth) * block_columns : block_columns;
  }

  /// As [panel, steps, tile_columns], with zeros up to the end of the last vector.
  Panels right(Matrix<float> x, Dim depth, Dim columns, Dim rows) const {
    if constexpr (in_pairs) {
      if (x.column_stride == 1 && depth % 2 == 0) return paired_panels(x, depth, columns);
      x = paired_columns<Kind>(x.transposed(), columns, depth, paired_right_).transposed();
    }
    depth = steps(depth);
    if (has_whole_vectors(x, columns) && (x.row_stride <= tile_columns || rows <= tile_rows)) {
      return {x, tile_columns};
    }
    const Panels packed{{right_, tile_columns}, depth * tile_columns};
    if (x.column_stride == 1) pack_rows(x, depth, columns, packed);
    for (Dim column = 0; x.column_stride != 1 && column < columns; column += tile_columns) {
      gather_panel(x.from(0, column), depth, std::min(tile_columns, columns - column),
                   packed[column / tile_columns]);
    }
    return packed;
  }

  /// The same from bf16, so that a weight is never widened whole.
  Panels widened_right(const Matrix<Bf16>& x, Dim depth, Dim columns) const {
    const Panels packed{{right_, tile_columns}, depth * tile_columns};
    x.column_stride == 1 ? pack_rows(x, depth, columns, packed)
                         : pack_columns(x, depth, columns, packed);
    return packed;
  }

  /// A group of rows. It is read in place, unless it is transposed with a long stride.
  Matrix<float> left(Matrix<float> x, Dim rows, Dim depth) const {
    if constexpr (in_pairs) return paired_columns<Kind>(x, rows, depth, left_);
    if (x.row_stride != 1 || x.column_stride <= compact_stride) return x;
    const Matrix<float> packed{left_, 1, round_up(rows, lanes<float>)};
    for (Dim k = 0; k < depth; ++k) {
      for_each_vector<float>(0, rows, [from = x.at(0, k), to = packed.at(0, k)](auto at) {
        store(at.load(from), to + at.index);
      });
    }
    return packed;
  }

 private:
  static constexpr Dim right_size = block_depth * block_columns;
  static constexpr Dim left_size = block_depth * RowShare::most_rows;

  /// Pairs and packs in one pass, for x with consecutive columns and an even depth.
  HWY_FLATTEN Panels paired_panels(const Matrix<float>& x, Dim depth, Dim columns) const {
    const Dim half = depth / 2;
    const Panels packed{{right_, tile_columns}, half * tile_columns};
    for (Dim k = 0; k < half; ++k) {
      for_each_vector<float>(0, columns, [=, low = x.at(k, 0), high = x.at(k + half, 0)](auto at) {
        store(pair_of<Kind>(at.load(low), at.load(high)), packed.at(k, at.index));
      });
    }
    return packed;
  }

  static void gather_panel(const Matrix<float>& x, Dim depth, Dim columns, float* to) {
    if (columns % lanes<float> != 0) std::fill_n(to, depth * tile_columns, 0);
    if (x.row_stride == 1)
      return transpose(x.data, x.column_stride, columns, depth, to, tile_columns);
    for (Dim k = 0; k < depth; ++k) {
      for (Dim j = 0; j < columns; ++j) to[k * tile_columns + j] = *x.at(k, j);
    }
  }

  float* right_ = workspace<float>(Workspace::product, (in_pairs ? 2 : 1) * right_size + left_size);
  float* left_ = right_ + right_size;
  float* paired_right_ = in_pairs ? left_ + left_size : nullptr;
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
