// The microkernel is the innermost loop of a product: a tile of the result stays in vector
// registers while the depth goes by. Highway includes this once for each target.
#if defined(REEL_CPU_GEMM_MICROKERNEL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_MICROKERNEL_HPP
#undef REEL_CPU_GEMM_MICROKERNEL_HPP
#else
#define REEL_CPU_GEMM_MICROKERNEL_HPP
#endif

#include <utility>

#include "cpu/gemm/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

inline constexpr bool has_wide_vectors = lanes<float> >= 16;
inline constexpr int tile_vectors = has_wide_vectors ? 4 : 2;

/// This microkernel serves each engine whose instruction works on lanes of 32 bits.
/// `Instruction::multiply_add(left, right, sum)` is that instruction.
template <class Instruction>
struct VectorMicrokernel {
  static constexpr int tile_rows = 6;
  static constexpr Dim tile_columns = tile_vectors * lanes<float>;
  /// One cache line is prefetched in this many steps of the depth.
  static constexpr Dim steps_per_fetch = 4;

  /// Returns the function for a tile of this size, up to a whole one.
  static HWY_INLINE auto for_tile(Dim rows, Dim columns) {
    static constexpr auto shapes =
        all_shapes(std::make_integer_sequence<int, tile_rows * tile_vectors>{});
    return shapes[(rows - 1) * tile_vectors + (columns - 1) / lanes<float>];
  }

 private:
  template <int... Index>
  static constexpr auto all_shapes(std::integer_sequence<int, Index...> /*indices*/) {
    return std::array{&multiply_tile<Index / tile_vectors + 1, Index % tile_vectors + 1>...};
  }

  /// Multiplies one tile, whose right factor can be read in whole vectors.
  template <int Rows, int Vectors>
  static void multiply_tile(const Gemm<float>& p, Prefetcher& prefetcher) {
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
          sums[i][j] = Instruction::multiply_add(down, across[j], sums[i][j]);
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
    if (const Dim rounds = std::min(ceil_div(prefetcher.lines, at_once), steps / steps_per_fetch);
        rounds > 0) {
      Prefetcher ahead = prefetcher;
      for (Dim n = 0; n < rounds; ++n) {
        ahead.fetch_line();
        for (Dim line = 1; line < at_once; ++line) ahead.fetch_line();
#pragma GCC unroll 4
        for (Dim k = 0; k < steps_per_fetch; ++k) step();
      }
      ahead.lines = std::max<Dim>(ahead.lines - rounds * at_once, 0);
      prefetcher = ahead;
      steps -= rounds * steps_per_fetch;
    }
#pragma GCC unroll 2
    for (; steps > 0; --steps) step();

    constexpr Dim last = (Vectors - 1) * width;
    if (p.columns == Vectors * width) return write_tile(p, sums, FullVector<float>{last});
    write_tile(p, sums, TailVector<float>{last, p.columns - last});
  }
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
