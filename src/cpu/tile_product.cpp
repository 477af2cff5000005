#include <cstring>

#include "core/view.hpp"
#include "cpu/allocator.hpp"
#include "cpu/product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile_product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tile_kernel.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

// The right factor is packed a block at a time, which stays in the second-level cache while all
// the rows pass over it.

constexpr Dim block_depth = is_wide ? 384 : 256;
constexpr Dim block_columns = is_wide ? 384 : 256;
/// The rows of a transposed left factor that are packed together: three cache lines.
constexpr Dim group_rows = 48;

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
Panels left_panels(const Matrix<float>& left, Dim rows, Dim depth) {
  if (left.row_stride != 1 || left.column_stride == 1 || left.column_stride == rows) {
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

/// A product whose depth and columns fit one block. `next_left` and `next_right` are the first
/// things that the next block will read.
template <Engine Kind>
void multiply_block(const Product<float>& p, const Lookahead& next_left, Lookahead next_right) {
  constexpr bool in_pairs = Kind != Engine::tiles;
  const Dim depth = in_pairs ? ceil_div(p.depth, 2) : p.depth;
  const auto operand = [&](const Matrix<float>& x, Dim lines, Workspace which, Dim most_lines) {
    if (!in_pairs) return x;
    return paired_columns(x, lines, p.depth, workspace<float>(which, most_lines * block_depth));
  };
  const Panels right = right_panels(
      operand(p.right.transposed(), p.columns, Workspace::paired_right, block_columns).transposed(),
      depth, p.columns, p.rows);
  const Dim fetches_per_row =
      ceil_div(p.columns, tile_columns) * depth / steps_per_fetch / tile_rows;
  Product<float> tile{0, 0, depth, {}, right[0], p.out, p.addend};
  for (Dim group = 0; group < p.rows; group += group_rows) {
    const Dim rows = std::min(group_rows, p.rows - group);
    const Dim later_rows = p.rows - group - rows;
    const Panels left = left_panels(
        operand(p.left.from(group, 0), rows, Workspace::paired_left, group_rows), rows, depth);
    Lookahead next_group =
        later_rows == 0
            ? next_left
            : p.left.from(group + rows, 0).lookahead(std::min(group_rows, later_rows), p.depth);
    // Any earlier, and the rows that are still to come would push it out of the cache again.
    const bool right_is_due = later_rows * fetches_per_row < 2 * next_right.lines;
    for (Dim row = 0; row < rows; row += tile_rows) {
      tile.rows = std::min<Dim>(tile_rows, rows - row);
      tile.left = left[row / tile_rows];
      for (Dim column = 0; column < p.columns; column += tile_columns) {
        tile.columns = std::min(tile_columns, p.columns - column);
        tile.right.data = right[column / tile_columns].data;
        tile.out.data = p.out.data + (group + row) * p.out.row_stride + column;
        tile.addend.data = p.addend.from(group + row, column).data;
        tile_kernel<Kind>(tile.rows, tile.columns)(
            tile, next_group.lines == 0 && right_is_due ? next_right : next_group);
      }
    }
  }
}

/// A product of factors that are small enough to be read where they lie.
void multiply_in_place(const Product<float>& p, Lookahead lookahead) {
  Product<float> tile = p;
  for (Dim column = 0; column < p.columns; column += tile_columns) {
    tile.columns = std::min(tile_columns, p.columns - column);
    tile.right.data = p.right.data + column;
    for (Dim row = 0; row < p.rows; row += tile_rows) {
      tile.rows = std::min<Dim>(tile_rows, p.rows - row);
      tile.left.data = p.left.data + row * p.left.row_stride;
      tile.out.data = p.out.data + row * p.out.row_stride + column;
      tile.addend.data = p.addend.from(row, column).data;
      tile_kernel<Engine::tiles>(tile.rows, tile.columns)(tile, lookahead);
    }
  }
}

/// The size of the fewest equal parts, in whole units, that are no larger than `limit`.
Dim even_part(Dim size, Dim limit, Dim unit) {
  return size <= limit ? size : round_up(ceil_div(size, ceil_div(size, limit)), unit);
}

template <Engine Kind>
void multiply_blocks(const Product<float>& p, const Lookahead& afterwards) {
  const Dim columns = even_part(p.columns, block_columns, tile_columns);
  const Dim depth = even_part(p.depth, Kind == Engine::tiles ? block_depth : 2 * block_depth, 32);
  const auto block_at = [&](Dim column, Dim k) {
    return Product<float>{p.rows,
                          std::min(columns, p.columns - column),
                          std::min(depth, p.depth - k),
                          p.left.from(0, k),
                          p.right.from(k, column),
                          p.out.from(0, column),
                          (k == 0 ? p.addend : p.out).from(0, column)};
  };
  for (Dim column = 0; column < p.columns; column += columns) {
    for (Dim k = 0; k < p.depth; k += depth) {
      if (k + depth >= p.depth && column + columns >= p.columns) {
        return multiply_block<Kind>(block_at(column, k), {}, afterwards);
      }
      const Product<float> next =
          k + depth < p.depth ? block_at(column, k + depth) : block_at(column + columns, 0);
      multiply_block<Kind>(block_at(column, k),
                           next.left.lookahead(std::min(group_rows, p.rows), next.depth),
                           next.right.lookahead(next.depth, next.columns));
    }
  }
}

void tile_product(Engine engine, const Product<float>& p, const Lookahead& afterwards) {
  if (engine == Engine::tiles) {
    const bool is_small = p.depth <= 128 && p.rows <= 128 && p.right.row_stride <= 128;
    if (is_small && p.right.column_stride == 1 && p.columns % lanes<float> == 0) {
      return multiply_in_place(p, afterwards);
    }
    return multiply_blocks<Engine::tiles>(p, afterwards);
  }
  if constexpr (is_wide) {
    if (engine == Engine::bf16) return multiply_blocks<Engine::bf16>(p, afterwards);
  }
  multiply_blocks<Engine::emulated_bf16>(p, afterwards);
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

void tile_product(Engine engine, const Product<float>& product, const Lookahead& afterwards) {
  HWY_DYNAMIC_DISPATCH(tile_product)(engine, product, afterwards);
}
bool has_bf16_instructions() { return HWY_DYNAMIC_DISPATCH(has_bf16_instructions)(); }
bool has_tile_kernel() { return HWY_DYNAMIC_DISPATCH(has_tile_kernel)(); }

}  // namespace reel::detail::host
#endif
