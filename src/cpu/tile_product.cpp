#include <cstring>
#include <utility>

#include "core/view.hpp"
#include "cpu/allocator.hpp"
#include "cpu/product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile_product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/bf16_pairs.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

// A tile of the result stays in registers while the depth goes by. The right factor is packed a
// block at a time, which stays in the second-level cache while all the rows pass over it.

constexpr bool is_wide = lanes<float> >= 16;
constexpr int tile_rows = 6;
constexpr int tile_vectors = is_wide ? 4 : 2;
constexpr Dim tile_columns = tile_vectors * lanes<float>;
constexpr Dim block_depth = is_wide ? 384 : 256;
constexpr Dim block_columns = is_wide ? 384 : 256;
/// The rows of a transposed left factor that are packed together: three cache lines.
constexpr Dim group_rows = 48;

/// A product of at most one tile, whose right factor can be read in whole vectors.
template <Engine Kind, int Rows, int Vectors>
void multiply_tile(const Product<float>& p) {
  constexpr Dim width = lanes<float>;
  Vec<float> sums[Rows][Vectors];
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      sums[i][j] = splat<float>(0);
      __builtin_prefetch(p.out.data + i * p.out.row_stride + j * width, 1);
    }
  }
  const float* left = p.left.data;
  const float* right = p.right.data;
  const Dim row_stride = p.left.row_stride;
#pragma GCC unroll 2
  for (Dim k = p.depth; k > 0; --k, left += p.left.column_stride, right += p.right.row_stride) {
    Vec<float> across[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) across[j] = load(right + j * width);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      const Vec<float> down = hn::Set(Tag<float>{}, left[i * row_stride]);
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        sums[i][j] = Kind == Engine::tiles ? hn::MulAdd(down, across[j], sums[i][j])
                                           : add_pairs<Kind>(down, across[j], sums[i][j]);
      }
    }
  }

  const Matrix<float> out = p.out;
  const Matrix<float> addend = p.addend;
  const Dim last = p.columns - (Vectors - 1) * width;
  const auto write = [&](auto at, int i, Vec<float> sum) {
    if (addend.data != nullptr) sum += at.load(addend.data + i * addend.row_stride);
    at.store(sum, out.data + i * out.row_stride);
  };
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      if (j < Vectors - 1 || last == width) {
        write(Whole<float>{j * width}, i, sums[i][j]);
      } else {
        write(Ragged<float>{j * width, last}, i, sums[i][j]);
      }
    }
  }
}

template <Engine Kind, int... Index>
constexpr auto all_tile_shapes(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&multiply_tile<Kind, Index / tile_vectors + 1, Index % tile_vectors + 1>...};
}

template <Engine Kind>
constexpr auto tile_shapes =
    all_tile_shapes<Kind>(std::make_integer_sequence<int, tile_rows * tile_vectors>{});

/// A factor cut into panels, one for each tile along its edge.
struct Panels {
  Matrix<float> first;
  /// From one panel to the next.
  Dim step;

  Matrix<float> operator[](Dim index) const {
    return {first.data + index * step, first.row_stride, first.column_stride};
  }
};

/// As [panel, depth, tile_columns], with zeros up to the end of the last vector.
Panels right_panels(const Matrix<float>& right, Dim depth, Dim columns, Dim rows) {
  const bool is_compact = right.row_stride <= tile_columns || rows <= tile_rows;
  if (right.column_stride == 1 && columns % lanes<float> == 0 && is_compact) {
    return {right, tile_columns};
  }
  const Panels packed{
      {workspace<float>(Workspace::packed_right, block_depth * block_columns), tile_columns},
      depth * tile_columns};
  if (right.column_stride == 1) {
    for (Dim k = 0; k < depth; ++k) {
      for_each_vector<float>(
          0, columns, [from = right.at(k, 0), to = packed.first.at(k, 0), depth](auto at) {
            store(at.load(from),
                  to + at.index / tile_columns * depth * tile_columns + at.index % tile_columns);
          });
    }
    return packed;
  }
  for (Dim column = 0; column < columns; column += tile_columns) {
    const Dim count = std::min(tile_columns, columns - column);
    const Matrix<float> to = packed[column / tile_columns];
    if (count % lanes<float> != 0) std::fill_n(to.data, packed.step, 0);
    if (right.row_stride == 1) {
      transpose(right.at(0, column), right.column_stride, count, depth, to.data, tile_columns);
      continue;
    }
    for (Dim k = 0; k < depth; ++k) {
      for (Dim j = 0; j < count; ++j) *to.at(k, j) = *right.at(k, column + j);
    }
  }
  return packed;
}

/// Read in place, unless it is transposed and each step of the depth would touch a new cache
/// line. Then as [panel, depth, tile_rows].
Panels left_panels(const Matrix<float>& left, Dim rows, Dim depth, Dim columns) {
  if (left.row_stride != 1 || left.column_stride == 1 || (columns <= 64 && depth <= 64)) {
    return {left, tile_rows * left.row_stride};
  }
  const Panels packed{
      {workspace<float>(Workspace::packed_left, group_rows * block_depth), 1, tile_rows},
      depth * tile_rows};
  const Dim whole = rows / tile_rows;
  for (Dim k = 0; k < depth; ++k) {
    const float* from = left.at(0, k);
    float* to = packed.first.at(0, k);
    for (Dim panel = 0; panel < whole; ++panel, from += tile_rows, to += packed.step) {
      std::memcpy(to, from, tile_rows * sizeof(float));
    }
    for (Dim i = 0; i < rows - whole * tile_rows; ++i) to[i] = from[i];
  }
  return packed;
}

/// A product whose depth and columns fit one block.
template <Engine Kind>
void multiply_block(const Product<float>& p) {
  constexpr bool in_pairs = Kind != Engine::tiles;
  const Dim depth = in_pairs ? ceil_div(p.depth, 2) : p.depth;
  const auto operand = [&](const Matrix<float>& x, Dim lines, Workspace which, Dim most_lines) {
    if (!in_pairs) return x;
    return paired_columns(x, lines, p.depth, workspace<float>(which, most_lines * block_depth));
  };
  const Panels right = right_panels(
      operand(p.right.transposed(), p.columns, Workspace::paired_right, block_columns).transposed(),
      depth, p.columns, p.rows);
  for (Dim group = 0; group < p.rows; group += group_rows) {
    const Dim rows = std::min(group_rows, p.rows - group);
    const Panels left =
        left_panels(operand(p.left.from(group, 0), rows, Workspace::paired_left, group_rows), rows,
                    depth, p.columns);
    for (Dim row = 0; row < rows; row += tile_rows) {
      for (Dim column = 0; column < p.columns; column += tile_columns) {
        const Product<float> tile{std::min<Dim>(tile_rows, rows - row),
                                  std::min(tile_columns, p.columns - column),
                                  depth,
                                  left[row / tile_rows],
                                  right[column / tile_columns],
                                  p.out.from(group + row, column),
                                  p.addend.from(group + row, column)};
        tile_shapes<Kind>[(tile.rows - 1) * tile_vectors + (tile.columns - 1) / lanes<float>](tile);
      }
    }
  }
}

/// The size of the fewest equal parts, in whole units, that are no larger than `limit`.
Dim even_part(Dim size, Dim limit, Dim unit) {
  return size <= limit ? size : round_up(ceil_div(size, ceil_div(size, limit)), unit);
}

template <Engine Kind>
void multiply_blocks(const Product<float>& p) {
  const Dim columns = even_part(p.columns, block_columns, tile_columns);
  const Dim depth = even_part(p.depth, Kind == Engine::tiles ? block_depth : 2 * block_depth, 32);
  for (Dim column = 0; column < p.columns; column += columns) {
    for (Dim k = 0; k < p.depth; k += depth) {
      multiply_block<Kind>({p.rows, std::min(columns, p.columns - column),
                            std::min(depth, p.depth - k), p.left.from(0, k),
                            p.right.from(k, column), p.out.from(0, column),
                            (k == 0 ? p.addend : p.out).from(0, column)});
    }
  }
}

void tile_product(Engine engine, const Product<float>& p) {
  if (engine == Engine::tiles) return multiply_blocks<Engine::tiles>(p);
  if constexpr (is_wide) {
    if (engine == Engine::bf16) return multiply_blocks<Engine::bf16>(p);
  }
  multiply_blocks<Engine::emulated_bf16>(p);
}

bool has_tile_kernel() { return lanes<float> >= 8; }

bool has_bf16_instructions() {
#if HWY_ARCH_X86_64
  return is_wide && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(tile_product);
HWY_EXPORT(has_tile_kernel);
HWY_EXPORT(has_bf16_instructions);

void tile_product(Engine engine, const Product<float>& product) {
  HWY_DYNAMIC_DISPATCH(tile_product)(engine, product);
}
bool has_bf16_instructions() { return HWY_DYNAMIC_DISPATCH(has_bf16_instructions)(); }
bool has_tile_kernel() { return HWY_DYNAMIC_DISPATCH(has_tile_kernel)(); }

}  // namespace reel::detail::host
#endif
