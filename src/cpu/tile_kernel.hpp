// The innermost loop of a matrix product: a tile of the result stays in registers while the depth
// goes by. Included once for each target.
#if defined(REEL_CPU_TILE_KERNEL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_TILE_KERNEL_HPP
#undef REEL_CPU_TILE_KERNEL_HPP
#else
#define REEL_CPU_TILE_KERNEL_HPP
#endif

#include <utility>

#include "cpu/bf16_pairs.hpp"
#include "cpu/lookahead.hpp"
#include "cpu/product.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

inline constexpr bool is_wide = lanes<float> >= 16;
inline constexpr int tile_rows = 6;
inline constexpr int tile_vectors = is_wide ? 4 : 2;
inline constexpr Dim tile_columns = tile_vectors * lanes<float>;
/// The steps of the depth for each cache line that is fetched ahead.
inline constexpr Dim steps_per_fetch = 4;

/// Multiplies one tile, whose right factor can be read in whole vectors.
template <Engine Kind, int Rows, int Vectors>
void multiply_tile(const Product<float>& p, Lookahead& lookahead) {
  constexpr Dim width = lanes<float>;
  Vec<float> sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int n = 0; n < Rows * Vectors; ++n) sums[n / Vectors][n % Vectors] = splat<float>(0);

  const float* left = p.left.data;
  const float* right = p.right.data;
  const Dim left_row = p.left.row_stride;
  const Dim left_step = p.left.column_stride;
  const Dim right_step = p.right.row_stride;
  const auto step = [&]() __attribute__((always_inline)) {
    Vec<float> across[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) across[j] = load(right + j * width);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      const Vec<float> down = hn::Set(Tag<float>{}, left[i * left_row]);
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        sums[i][j] = Kind == Engine::tiles ? hn::MulAdd(down, across[j], sums[i][j])
                                           : add_pairs<Kind>(down, across[j], sums[i][j]);
      }
    }
    left += left_step;
    right += right_step;
  };

  // The first steps fetch the result's own rows, and the next ones what later tiles will need.
  Dim steps = p.depth;
  const float* own_row = p.out.data;
  for (int i = 0; i < Rows && p.depth > 64;
       ++i, own_row += p.out.row_stride, steps -= 2 * Vectors) {
#pragma GCC unroll 1
    for (int j = 0; j < Vectors; ++j) {
      __builtin_prefetch(own_row + j * width, 1);
      step();
      step();
    }
  }
  // A shallow product uses each line for less time, and so must fetch faster.
  const Dim at_once = p.depth <= 32 ? 4 : (p.depth <= 64 ? 2 : 1);
  if (const Dim rounds = std::min(ceil_div(lookahead.lines, at_once), steps / steps_per_fetch);
      rounds > 0) {
    Lookahead ahead = lookahead;
    for (Dim n = 0; n < rounds; ++n) {
      ahead.fetch_line();
      for (Dim line = 1; line < at_once; ++line) ahead.fetch_line();
#pragma GCC unroll 4
      for (Dim k = 0; k < steps_per_fetch; ++k) step();
    }
    ahead.lines = std::max<Dim>(ahead.lines - rounds * at_once, 0);
    lookahead = ahead;
    steps -= rounds * steps_per_fetch;
  }
#pragma GCC unroll 2
  for (; steps > 0; --steps) step();

  const auto write = [&](auto last) __attribute__((always_inline)) {
    float* out = p.out.data;
    const float* addend = p.addend.data;
    const Dim out_row = p.out.row_stride;
    const Dim addend_row = p.addend.row_stride;
    if (addend != nullptr) {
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
  };
  constexpr Dim last = (Vectors - 1) * width;
  if (p.columns == Vectors * width) return write(Whole<float>{last});
  write(Ragged<float>{last, p.columns - last});
}

template <Engine Kind, int... Index>
constexpr auto all_tile_shapes(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&multiply_tile<Kind, Index / tile_vectors + 1, Index % tile_vectors + 1>...};
}

/// The kernel for a tile of this size, up to a whole one.
template <Engine Kind>
HWY_INLINE auto tile_kernel(Dim rows, Dim columns) {
  static constexpr auto shapes =
      all_tile_shapes<Kind>(std::make_integer_sequence<int, tile_rows * tile_vectors>{});
  return shapes[(rows - 1) * tile_vectors + (columns - 1) / lanes<float>];
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
