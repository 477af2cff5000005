// The microkernel is the innermost loop of a product: a tile of the result stays in vector
// registers while the depth goes by. Highway includes this once for each target.
#if defined(REEL_CPU_GEMM_MICROKERNEL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_MICROKERNEL_HPP
#undef REEL_CPU_GEMM_MICROKERNEL_HPP
#else
#define REEL_CPU_GEMM_MICROKERNEL_HPP
#endif

#include <utility>

#include "cpu/gemm/write_back.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// AVX-512 and NEON have 32 vector registers, and AVX2 has 16.
inline constexpr bool is_neon = HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON;
inline constexpr int tile_vectors = lanes<float> >= 16 || is_neon ? 4 : 2;

/// Hides a pointer's history from the compiler. It would otherwise keep an address for each load of
/// an unrolled loop, and run out of registers.
template <class T>
HWY_INLINE void keep_in_register(const T*& pointer) {
  asm volatile("" : "+r"(pointer));
}

/// This microkernel serves each engine whose instruction works on lanes of T.
/// `Instruction::multiply_add(left, right, sum)` is that instruction.
template <class Instruction, class T = float>
struct VectorMicrokernel {
  using Element = T;
  static constexpr int tile_rows = 6;
  static constexpr Dim tile_columns = tile_vectors * lanes<T>;
  /// Rows that do not fill their last tile are spread evenly, as a low tile waits for its own sums.
  static constexpr bool evens_out_rows = true;
  /// The prefetcher has one turn in this many steps of the depth.
  static constexpr Dim steps_per_fetch = 4;

  /// Returns the function for a tile of this size, up to a whole one.
  static HWY_INLINE auto for_tile(Dim rows, Dim columns) {
    static constexpr auto shapes =
        all_shapes(std::make_integer_sequence<int, tile_rows * tile_vectors>{});
    return shapes[(rows - 1) * tile_vectors + (columns - 1) / lanes<T>];
  }

 private:
  template <int... Index>
  static constexpr auto all_shapes(std::integer_sequence<int, Index...> /*indices*/) {
    return std::array{&multiply_tile<Index / tile_vectors + 1, Index % tile_vectors + 1>...};
  }

  /// Multiplies one tile, whose right factor can be read in whole vectors.
  template <int Rows, int Vectors>
  static void multiply_tile(const Gemm<T>& p, Prefetcher& prefetcher) {
    constexpr Dim width = lanes<T>;
    Vec<T> sums[Rows][Vectors];
#pragma GCC unroll 24
    for (int n = 0; n < Rows * Vectors; ++n) sums[n / Vectors][n % Vectors] = splat<T>(0);

    // Two pointers and one stride reach all six rows.
    const Dim left_row = p.left.row_stride;
    const T* upper = p.left.data;
    const T* lower = Rows > 3 ? upper + 3 * left_row : upper;
    const T* right = p.right.data;
    const Dim left_step = p.left.column_stride;
    const Dim right_step = p.right.row_stride;
    const auto step = [&]() __attribute__((always_inline)) {
      Vec<T> across[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) across[j] = load(right + j * width);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) {
        const Vec<T> down = hn::Set(Tag<T>{}, (i < 3 ? upper : lower)[i % 3 * left_row]);
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) {
          sums[i][j] = Instruction::multiply_add(down, across[j], sums[i][j]);
        }
      }
      keep_in_register(upper += left_step);
      if constexpr (Rows > 3) keep_in_register(lower += left_step);
      keep_in_register(right += right_step);
    };
    const auto round = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (Dim k = 0; k < steps_per_fetch; ++k) step();
    };

    // The first rounds fetch the result's own rows, and the next ones what later tiles will need.
    Dim rounds = p.depth / steps_per_fetch;
    if (p.depth > 64) {
      const T* own_row = p.out.data;
#pragma GCC unroll 1
      for (int i = 0; i < Rows; ++i, own_row += p.out.row_stride) {
#pragma GCC unroll 4
        for (Dim j = 0; j < Vectors * width; j += 64 / sizeof(T))
          __builtin_prefetch(own_row + j, 1);
        round();
      }
      rounds -= Rows;
    }
    if (prefetcher.lines > 0) {
      // A shallow product uses each line for less time, and so must fetch faster.
      const Dim at_once =
          std::max<Dim>(prefetcher.at_once, p.depth <= 32 ? 4 : (p.depth <= 64 ? 2 : 1));
      Prefetcher ahead = prefetcher;
      for (; rounds > 0 && ahead.lines > 0; --rounds, ahead.lines -= at_once) {
        ahead.fetch_line();
        for (Dim line = 1; line < at_once; ++line) ahead.fetch_line();
        round();
      }
      ahead.lines = std::max<Dim>(ahead.lines, 0);
      prefetcher = ahead;
    }
#pragma GCC unroll 1
    for (; rounds > 0; --rounds) round();
#pragma GCC unroll 1
    for (Dim rest = p.depth % steps_per_fetch; rest > 0; --rest) step();

    constexpr Dim last = (Vectors - 1) * width;
    if (p.columns == Vectors * width) return write_tile<T>(p, sums, FullVector<T>{last});
    write_tile<T>(p, sums, TailVector<T>{last, p.columns - last});
  }
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
