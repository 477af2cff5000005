#include "cpu/gemm/amx_tiles.hpp"
#include "cpu/gemm/cpu_facts.hpp"
#include "cpu/gemm/engine_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_amx_int8.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/int8_passes.hpp"

// The int8 engines in Intel's tile registers, or in their emulation. A run has scales of its own,
// so its sums leave the tiles after one instruction, and vectors scale them.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Registers 0 and 1 hold the sums for the two halves of a panel, 2 and 3 their codes, and 4 the
/// input's rows.
constexpr TileConfig int8_tiles() {
  TileConfig config{.palette = 1};
  for (int tile = 0; tile < 5; ++tile) {
    config.row_bytes[tile] = tile == 4 ? int8_run : amx_row_bytes;
    config.rows[tile] = tile == 2 || tile == 3 ? int8_run / 4 : amx_tile_rows;
  }
  return config;
}

template <class Reader, class Tiles>
struct TileStep {
  static constexpr Dim vectors = panel_rows / lanes<float>;
  static constexpr Dim row_bytes = panel_rows * 4;

  static HWY_INLINE void add(const std::byte* block, int run, const RoundedRun* x, Dim rows,
                             float* sums) {
    WeightRun weights[vectors];
    alignas(64) std::uint32_t codes[8][panel_rows];
    for (Dim v = 0; v < vectors; ++v) {
      Reader::read({block, v * lanes<float>}, run, weights[v]);
      for (int i = 0; i < 8; ++i) store(weights[v].codes[i], codes[i] + v * lanes<float>);
    }
    Tiles::template load<2>(codes[0], row_bytes);
    Tiles::template load<3>(codes[0] + 16, row_bytes);

    alignas(64) std::int32_t dots[most_int8_rows][panel_rows];
    for (Dim row = 0; row < rows; row += amx_tile_rows) {
      Tiles::template load<4>(x + row, sizeof(RoundedRun));
      Tiles::template zero<0>();
      Tiles::template zero<1>();
      Tiles::template multiply_add_int8<0, 4, 2>();
      Tiles::template multiply_add_int8<1, 4, 3>();
      Tiles::template store<0>(dots[row], row_bytes);
      Tiles::template store<1>(dots[row] + 16, row_bytes);
    }
    for (Dim row = 0; row < rows; ++row) {
      const Ints start = hn::Set(Tag<std::int32_t>{}, x[row].start[0]);
      for (Dim v = 0; v < vectors; ++v) {
        const Ints dot = load(dots[row] + v * lanes<float>) + start;
        add_scaled<Reader>(&dot, weights[v], x[row], sums + row * panel_rows + v * lanes<float>);
      }
    }
  }
};

template <class Tiles>
void multiply_in_tiles(const Int8Product& p) {
  static_assert(most_int8_rows % amx_tile_rows == 0);
  static constexpr TileConfig wanted = int8_tiles();
  if (Tiles::config() != wanted) Tiles::configure(wanted);
  with_block_reader(p.dtype, [&]<class Reader>(Reader) {
    if constexpr (Reader::scales == 1) {
      pass_over_panels<Reader, TileStep<Reader, Tiles>>(p);
    } else {
      refuse("tiles do not multiply {}", p.dtype);
    }
  });
  Tiles::release();
}

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
constexpr Int8Kernels tile_kernels{round_rows<false>, multiply_in_tiles<HardwareTiles>};
#else
constexpr Int8Kernels tile_kernels{round_rows<false>, multiply_in_tiles<EmulatedTiles>};
#endif
constexpr Int8Kernels emulated_tile_kernels{round_rows<false>, multiply_in_tiles<EmulatedTiles>};

const Int8Kernels& amx_int8_kernels() { return tile_kernels; }
const Int8Kernels& emulated_amx_int8_kernels() { return emulated_tile_kernels; }

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(amx_int8_kernels);
HWY_EXPORT(emulated_amx_int8_kernels);

const Int8Kernels& amx_int8_kernels() { return HWY_DYNAMIC_DISPATCH(amx_int8_kernels)(); }
const Int8Kernels& emulated_amx_int8_kernels() {
  return HWY_DYNAMIC_DISPATCH(emulated_amx_int8_kernels)();
}

}  // namespace reel::detail::host
#endif
