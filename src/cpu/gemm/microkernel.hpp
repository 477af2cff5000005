// The microkernel is the innermost loop of a product: a tile of the result stays in vector
// registers while the depth goes by. Highway includes this once for each target.
#if defined(REEL_CPU_GEMM_MICROKERNEL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_MICROKERNEL_HPP
#undef REEL_CPU_GEMM_MICROKERNEL_HPP
#else
#define REEL_CPU_GEMM_MICROKERNEL_HPP
#endif

#include <bit>
#include <utility>

#include "cpu/gemm/packing.hpp"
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
  /// The prefetcher has one turn in this many steps of the depth, or up to `most_haste`.
  static constexpr Dim steps_per_fetch = 32;
  static constexpr Dim most_haste = 8;

  /// Multiplies one row of tiles. The right factor can be read in whole vectors, and has a panel
  /// for each tile, `panel_step` apart.
  static HWY_INLINE void multiply_row(const Gemm<T>& p, Dim panel_step, Lookahead& ahead) {
    const Dim whole = p.columns / tile_columns * tile_columns;
    if (whole > 0) multiply_whole_tiles({p, panel_step, ahead}, whole);
    if (whole < p.columns) {
      for_any_layout(p.rows, ceil_div(p.columns - whole, lanes<T>))({p, panel_step, ahead}, whole,
                                                                    p.columns);
    }
  }

 private:
  /// How a tile reads the left factor. With all but `any`, the right factor is packed.
  enum class Left {
    /// Its columns are consecutive.
    in_place,
    /// Its rows are, as `pack_left` leaves them.
    packed,
    any,
  };

  struct Row {
    const Gemm<T>& p;
    Dim panel_step;
    Lookahead& ahead;
  };

  /// Lower tiles are too rare to be worth a function for each layout.
  static constexpr int least_usual_rows = 4;

  static HWY_INLINE void multiply_whole_tiles(const Row& row, Dim end) {
    const Gemm<T>& p = row.p;
    const bool is_usual = p.rows >= least_usual_rows && p.right.row_stride == tile_columns;
    if (is_usual && p.left.column_stride == 1) {
      return for_layout<Left::in_place>(p.rows)(row, 0, end);
    }
    if (is_usual && p.left.row_stride == 1 && p.left.column_stride == packed_left_step) {
      return for_layout<Left::packed>(p.rows)(row, 0, end);
    }
    for_any_layout(p.rows, tile_vectors)(row, 0, end);
  }

  template <Left Layout>
  static HWY_INLINE auto for_layout(Dim rows) {
    static constexpr std::array heights{&multiply_tiles<4, tile_vectors, Layout>,
                                        &multiply_tiles<5, tile_vectors, Layout>,
                                        &multiply_tiles<6, tile_vectors, Layout>};
    return heights[rows - least_usual_rows];
  }

  static HWY_INLINE auto for_any_layout(Dim rows, Dim vectors) {
    static constexpr auto shapes =
        all_shapes(std::make_integer_sequence<int, tile_rows * tile_vectors>{});
    return shapes[(rows - 1) * tile_vectors + vectors - 1];
  }

  template <int... Index>
  static constexpr auto all_shapes(std::integer_sequence<int, Index...> /*indices*/) {
    return std::array{
        &multiply_tiles<Index / tile_vectors + 1, Index % tile_vectors + 1, Left::any>...};
  }

  template <int Rows, int Vectors>
  static HWY_INLINE void prefetch_tile(const Matrix<T>& x, Dim column) {
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (Dim j = 0; j < Vectors * lanes<T>; j += 64 / sizeof(T)) {
        __builtin_prefetch(x.data + i * x.row_stride + column + j, 1);
      }
    }
  }

  /// Multiplies the tiles from `column` to `end`, each of `Vectors` vectors. Only with Left::any
  /// may the last vector be part full.
  template <int Rows, int Vectors, Left Layout>
  static void multiply_tiles(const Row& row, Dim column, Dim end) {
    constexpr Dim width = lanes<T>;
    constexpr bool is_packed = Layout == Left::packed;
    // Constant steps go into the loads of an unrolled round, which then moves its pointers once.
    constexpr bool has_constant_steps = Layout != Left::any;
    constexpr Dim round_steps = 4;
    const Gemm<T>& p = row.p;
    Lookahead& ahead = row.ahead;
    const Dim left_row = is_packed ? 1 : p.left.row_stride;
    const Dim left_step =
        has_constant_steps ? (is_packed ? packed_left_step : 1) : p.left.column_stride;
    const Dim right_step = Layout == Left::any ? p.right.row_stride : tile_columns;
    const Dim rounds_per_fetch =
        steps_per_fetch / round_steps >> std::countr_zero(static_cast<unsigned>(ahead.haste()));
    for (; column < end; column += Vectors * width) {
      Vec<T> sums[Rows][Vectors];
#pragma GCC unroll 24
      for (int n = 0; n < Rows * Vectors; ++n) sums[n / Vectors][n % Vectors] = splat<T>(0);
      prefetch_tile<Rows, Vectors>(p.out, column);

      // Two pointers and one stride reach all six rows.
      constexpr int upper_rows = is_packed ? Rows : 3;
      const T* upper = p.left.data;
      const T* lower = Rows > upper_rows ? upper + upper_rows * left_row : upper;
      const T* right = p.right.data + column / tile_columns * row.panel_step;
      const auto advance = [&](Dim steps) __attribute__((always_inline)) {
        keep_in_register(upper += steps * left_step);
        if constexpr (Rows > upper_rows) keep_in_register(lower += steps * left_step);
        keep_in_register(right += steps * right_step);
      };
      const auto step = [&](Dim k) __attribute__((always_inline)) {
        Vec<T> across[Vectors];
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) across[j] = load(right + k * right_step + j * width);
#pragma GCC unroll 6
        for (int i = 0; i < Rows; ++i) {
          const T* left = (i < upper_rows ? upper : lower) + i % upper_rows * left_row;
          const Vec<T> down = hn::Set(Tag<T>{}, left[k * left_step]);
#pragma GCC unroll 4
          for (int j = 0; j < Vectors; ++j) {
            sums[i][j] = Instruction::multiply_add(down, across[j], sums[i][j]);
          }
        }
        if constexpr (!has_constant_steps) advance(1);
      };

      for (Dim rounds = p.depth / round_steps; rounds > 0; rounds -= rounds_per_fetch) {
        ahead.take_turn();
#pragma GCC unroll 1
        for (Dim round = std::min(rounds, rounds_per_fetch); round > 0; --round) {
#pragma GCC unroll 4
          for (Dim k = 0; k < round_steps; ++k) step(has_constant_steps ? k : 0);
          if constexpr (has_constant_steps) advance(round_steps);
        }
      }
#pragma GCC unroll 1
      for (Dim k = 0; k < p.depth % round_steps; ++k) step(has_constant_steps ? k : 0);

      constexpr Dim last = (Vectors - 1) * width;
      if (Layout == Left::any && end - column < Vectors * width) {
        return write_tile<T>(p, column, sums, TailVector<T>{last, end - column - last});
      }
      write_tile<T>(p, column, sums, FullVector<T>{last});
    }
  }
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
