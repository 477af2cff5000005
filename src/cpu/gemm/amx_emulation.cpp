#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "cpu/gemm/amx_tiles.hpp"
#include "cpu/threads/floating_point.hpp"

namespace reel::detail::host {
namespace {

constexpr int words_per_tile_row = amx_row_bytes / 4;

using TileRow = std::array<std::uint32_t, words_per_tile_row>;
using TileData = std::array<TileRow, amx_tile_rows>;

struct TileRegisters {
  TileConfig config;
  std::array<TileData, amx_tile_count> data{};

  /// Returns a tile that an instruction may name.
  TileData& usable(int tile, const char* instruction) {
    require(config.palette != 0, "{} would fault: the tiles are not configured", instruction);
    require(tile >= 0 && tile < amx_tile_count && config.rows[tile] > 0,
            "{} would fault: tile {} is not configured", instruction, tile);
    return data[tile];
  }

  TileData& of_whole_words(int tile, const char* instruction) {
    TileData& found = usable(tile, instruction);
    require(config.row_bytes[tile] % 4 == 0, "{} would fault: tile {} has rows of {} bytes",
            instruction, tile, config.row_bytes[tile]);
    return found;
  }

  /// Returns the tiles of the sums and of the two factors.
  std::tuple<TileData&, const TileData&, const TileData&> of_product(int sums, int left, int right,
                                                                     const char* instruction) {
    require(sums != left && sums != right && left != right,
            "{} would fault: its three tiles must differ", instruction);
    const auto tiles =
        std::tie(of_whole_words(sums, instruction), of_whole_words(left, instruction),
                 of_whole_words(right, instruction));
    require(config.rows[sums] == config.rows[left] &&
                config.row_bytes[sums] == config.row_bytes[right] &&
                config.row_bytes[left] / 4 == config.rows[right],
            "{} would fault: the shapes of tiles {}, {} and {} do not fit", instruction, sums, left,
            right);
    return tiles;
  }

  /// A load or a store that was interrupted goes on from the row that the configuration names.
  int take_start_row(int tile, const char* instruction) {
    require(config.start_row < config.rows[tile], "{} would fault: tile {} has no row {}",
            instruction, tile, config.start_row);
    return std::exchange(config.start_row, 0);
  }
};

TileRegisters& tile_registers() {
  return per_thread([] { return TileRegisters(); });
}

void require_valid_tiles(const TileConfig& config) {
  require(config.palette == 1, "ldtilecfg would fault: there is no palette {}", config.palette);
  require(config.reserved == TileConfig().reserved,
          "ldtilecfg would fault: a reserved byte is set");
  for (int tile = 0; tile < std::ssize(config.rows); ++tile) {
    const int rows = config.rows[tile];
    const int bytes = config.row_bytes[tile];
    const bool fits = tile < amx_tile_count && rows > 0 && rows <= amx_tile_rows && bytes > 0 &&
                      bytes <= amx_row_bytes;
    require(fits || (rows == 0 && bytes == 0),
            "ldtilecfg would fault: tile {} cannot have {} rows of {} bytes", tile, rows, bytes);
  }
}

/// The tile unit takes subnormal inputs as zero, and flushes subnormal results.
float flushed_in_tile(float x) {
  return std::abs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0F, x) : x;
}

/// Returns the lower bf16 of a word for half 0, and the upper one for half 1.
double half_of_word(std::uint32_t word, int half) {
  return flushed_in_tile(std::bit_cast<float>(half == 0 ? word << 16 : word & 0xFFFF0000));
}

}  // namespace

void EmulatedTiles::configure(const TileConfig& config) {
  if (config.palette == 0) return release();
  require_valid_tiles(config);
  tile_registers() = {config};
}

TileConfig EmulatedTiles::config() { return tile_registers().config; }

void EmulatedTiles::release() { tile_registers() = {}; }

void EmulatedTiles::zero(int tile) {
  TileRegisters& registers = tile_registers();
  registers.usable(tile, "tilezero") = {};
  registers.config.start_row = 0;
}

// No instruction writes past a tile's configured size, so that part stays zero.
void EmulatedTiles::load(int tile, const void* from, Dim stride) {
  TileRegisters& registers = tile_registers();
  TileData& data = registers.of_whole_words(tile, "tileloadd");
  for (int row = registers.take_start_row(tile, "tileloadd"); row < registers.config.rows[tile];
       ++row) {
    std::memcpy(data[row].data(), static_cast<const std::byte*>(from) + row * stride,
                registers.config.row_bytes[tile]);
  }
}

void EmulatedTiles::store(int tile, void* to, Dim stride) {
  TileRegisters& registers = tile_registers();
  const TileData& data = registers.of_whole_words(tile, "tilestored");
  for (int row = registers.take_start_row(tile, "tilestored"); row < registers.config.rows[tile];
       ++row) {
    std::memcpy(static_cast<std::byte*>(to) + row * stride, data[row].data(),
                registers.config.row_bytes[tile]);
  }
}

void EmulatedTiles::multiply_add_bf16(int sums, int left, int right) {
  TileRegisters& registers = tile_registers();
  TileConfig& config = registers.config;
  const auto& [c, a, b] = registers.of_product(sums, left, right, "tdpbf16ps");

  // The instruction rounds to nearest, whatever the thread's mode.
  const FloatingPointMode mode;
  std::fesetround(FE_TONEAREST);
  std::array<std::array<std::array<double, words_per_tile_row>, 2>, amx_tile_rows> factors;
  for (int k = 0; k < amx_tile_rows; ++k) {
    for (int n = 0; n < words_per_tile_row; ++n) {
      for (const int half : {0, 1}) factors[k][half][n] = half_of_word(b[k][n], half);
    }
  }
  for (int m = 0; m < config.rows[sums]; ++m) {
    // The lower halves and the upper ones are summed apart. In f64 a product is exact, and a sum
    // rounds to f32 as that of a fused multiply-add does.
    std::array<std::array<float, words_per_tile_row>, 2> parts{};
    for (int k = 0; k < config.rows[right]; ++k) {
      for (const int half : {0, 1}) {
        const double factor = half_of_word(a[m][k], half);
        for (int n = 0; n < words_per_tile_row; ++n) {
          parts[half][n] =
              flushed_in_tile(static_cast<float>(parts[half][n] + factor * factors[k][half][n]));
        }
      }
    }
    for (int n = 0; n < config.row_bytes[sums] / 4; ++n) {
      const float before = flushed_in_tile(std::bit_cast<float>(c[m][n]));
      c[m][n] = std::bit_cast<std::uint32_t>(
          flushed_in_tile(before + flushed_in_tile(parts[0][n] + parts[1][n])));
    }
  }
  config.start_row = 0;
  mode.apply();
}

void EmulatedTiles::multiply_add_int8(int sums, int left, int right) {
  TileRegisters& registers = tile_registers();
  TileConfig& config = registers.config;
  const auto& [c, a, b] = registers.of_product(sums, left, right, "tdpbsud");
  for (int m = 0; m < config.rows[sums]; ++m) {
    for (int k = 0; k < config.rows[right]; ++k) {
      for (int shift = 0; shift < 32; shift += 8) {
        // The byte is signed.
        const std::uint32_t factor = ((a[m][k] >> shift & 0xFF) ^ 0x80U) - 0x80U;
        for (int n = 0; n < config.row_bytes[sums] / 4; ++n) {
          c[m][n] += factor * (b[k][n] >> shift & 0xFF);
        }
      }
    }
  }
  config.start_row = 0;
}

}  // namespace reel::detail::host
