#include "cpu/gemm/amx_tiles.hpp"
#include "cpu/gemm/cpu_facts.hpp"
#include "cpu/gemm/engine_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_amx.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/bf16_packer.hpp"

// The AMX engines multiply in Intel's tile registers, or in their emulation, with the same code.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A register holds this many rows, of this many sums or pairs.
constexpr Dim side = amx_tile_rows;

/// Registers 0 to 3 hold 2 x 2 squares of sums, 4 and 5 the left factor and 6 and 7 the right, so
/// each load serves two multiplications. The registers are always whole: the factors are padded,
/// and sums beyond the edge are dropped.
template <class Tiles>
struct AmxMicrokernel {
  using Element = float;
  static constexpr Dim tile_rows = 2 * side;
  static constexpr Dim tile_columns = 2 * side;
  static constexpr bool evens_out_rows = false;
  static constexpr Dim steps_per_fetch = 4;
  static constexpr Dim most_haste = 1;

  static HWY_INLINE auto for_tile(Dim rows, Dim columns) {
    if (rows > side) return columns > side ? &multiply_tile<2, 2> : &multiply_tile<2, 1>;
    return columns > side ? &multiply_tile<1, 2> : &multiply_tile<1, 1>;
  }

 private:
  template <int Down, int Across>
  static void multiply_tile(const Gemm<float>& p, Prefetcher& prefetcher) {
    Tiles::template zero<0>();
    if constexpr (Across == 2) Tiles::template zero<1>();
    if constexpr (Down == 2) Tiles::template zero<2>();
    if constexpr (Down == 2 && Across == 2) Tiles::template zero<3>();

    const float* left = p.left.data;
    const float* right = p.right.data;
    const Dim left_row = p.left.row_stride;
    const Dim right_row = p.right.row_stride;
    const Dim left_bytes = left_row * Dim{sizeof(float)};
    const Dim right_bytes = right_row * Dim{sizeof(float)};
    const Dim turns = p.depth / side;
    const Dim own_rows_per_turn = turns > 2 ? ceil_div(p.rows, turns) : 0;
    Dim own_row = 0;
    Prefetcher ahead = prefetcher;
    // The left rows stay in the L1 cache for a whole row of tiles, as the right ones stream past.
    for (Dim turn = 0; turn < turns; ++turn, left += side, right += side * right_row) {
      Tiles::template load<4>(left, left_bytes);
      Tiles::template stream<6>(right, right_bytes);
      Tiles::template multiply_add_bf16<0, 4, 6>();
      if constexpr (Across == 2) {
        Tiles::template stream<7>(right + side, right_bytes);
        Tiles::template multiply_add_bf16<1, 4, 7>();
      }
      if constexpr (Down == 2) {
        Tiles::template load<5>(left + side * left_row, left_bytes);
        Tiles::template multiply_add_bf16<2, 5, 6>();
        if constexpr (Across == 2) Tiles::template multiply_add_bf16<3, 5, 7>();
      }
      // Meanwhile the core is idle. It fetches the result's own rows, and what later tiles need.
      for (const Dim end = std::min(p.rows, own_row + own_rows_per_turn); own_row < end;
           ++own_row) {
        __builtin_prefetch(p.out.at(own_row, 0), 1);
        if constexpr (Across == 2) __builtin_prefetch(p.out.at(own_row, side), 1);
      }
      for (Dim n = side / steps_per_fetch * ahead.at_once; n > 0 && ahead.lines > 0;
           --n, --ahead.lines) {
        ahead.fetch_line();
      }
    }
    prefetcher = ahead;
    write_sums<Down, Across>(p);
  }

  template <int Down, int Across>
  static HWY_INLINE void store_sums(float* to, Dim row) {
    const Dim bytes = row * Dim{sizeof(float)};
    Tiles::template store<0>(to, bytes);
    if constexpr (Across == 2) Tiles::template store<1>(to + side, bytes);
    if constexpr (Down == 2) Tiles::template store<2>(to + side * row, bytes);
    if constexpr (Down == 2 && Across == 2) Tiles::template store<3>(to + side * row + side, bytes);
  }

  template <int Down, int Across>
  static HWY_INLINE void write_sums(const Gemm<float>& p) {
    if (p.addend.data == nullptr && p.rows == Down * side && p.columns == Across * side) {
      return store_sums<Down, Across>(p.out.data, p.out.row_stride);
    }
    // Vector instructions cannot read the tile registers.
    alignas(64) std::array<float, tile_rows * tile_columns> sums;
    store_sums<Down, Across>(sums.data(), tile_columns);
    for (Dim i = 0; i < p.rows; ++i) {
      for_each_vector<float>(0, p.columns,
                             [row = sums.data() + i * tile_columns, out = p.out.at(i, 0),
                              addend = p.addend.from(i, 0).data](auto at) {
                               const Vec<float> sum = load(row + at.index);
                               at.store(addend != nullptr ? sum + at.load(addend) : sum, out);
                             });
    }
  }
};

/// Two squares of left rows take 32 KiB of the L1 cache's 48, and a right block half of the L2.
template <class Rounds>
struct AmxNeeds {
  using Rounding = Rounds;
  static constexpr Dim most_steps = 256;
  static constexpr Dim most_words = most_steps * 1024;
  static constexpr Dim step_unit = side;
  static constexpr Dim column_unit = side;
  static constexpr bool reads_any_left = false;
};

template <class Tiles, class Rounding>
struct AmxEngine {
  using Packer = PairPacker<AmxMicrokernel<Tiles>, AmxNeeds<Rounding>>;

  static void multiply(const Gemm<float>& p, const RowScheduler* scheduler,
                       const Prefetcher& next) {
    configure_whole_tiles<Tiles>();
    microkernel_gemm<AmxMicrokernel<Tiles>, Packer>(p, scheduler, next);
    // The system saves tiles in use at each switch of threads. Small products come in long runs,
    // and would notice the cost of configuring them again.
    if (std::max({p.rows, p.columns, p.depth}) > compact_stride) Tiles::release();
  }

  static constexpr Bf16Kernels kernels{multiply, Packer::prepack, &Packer::packing};
};

using EmulatedAmx = AmxEngine<EmulatedTiles, PortableRounding>;
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
using NativeAmx = AmxEngine<HardwareTiles, Avx512Rounding>;
#else
using NativeAmx = EmulatedAmx;
#endif

bool has_amx() { return !std::is_same_v<NativeAmx, EmulatedAmx> && this_cpu().has_amx_bf16; }

const Bf16Kernels& amx_kernels() { return NativeAmx::kernels; }
const Bf16Kernels& emulated_amx_kernels() { return EmulatedAmx::kernels; }

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(has_amx);
HWY_EXPORT(amx_kernels);
HWY_EXPORT(emulated_amx_kernels);

bool has_amx() { return HWY_DYNAMIC_DISPATCH(has_amx)(); }
const Bf16Kernels& amx_kernels() { return HWY_DYNAMIC_DISPATCH(amx_kernels)(); }
const Bf16Kernels& emulated_amx_kernels() { return HWY_DYNAMIC_DISPATCH(emulated_amx_kernels)(); }

}  // namespace reel::detail::host
#endif
