#pragma once

#include <array>
#include <cstdint>

#include "reel/shape.hpp"

// AMX has eight tile registers, of up to 16 rows of 64 bytes. A kernel is a template on `Tiles`,
// which is one of the two classes here. Each has one function for each instruction.
namespace reel::detail::host {

constexpr int amx_tile_count = 8;
constexpr int amx_tile_rows = 16;
constexpr int amx_row_bytes = 64;

/// This is the memory operand of `ldtilecfg`. Each thread has a configuration of its own.
struct alignas(64) TileConfig {
  /// With 0, the tiles are not configured.
  std::uint8_t palette = 0;
  std::uint8_t start_row = 0;
  std::array<std::uint8_t, 14> reserved{};
  std::array<std::uint16_t, 16> row_bytes{};
  std::array<std::uint8_t, 16> rows{};

  bool operator==(const TileConfig&) const = default;
};
static_assert(sizeof(TileConfig) == 64);

constexpr TileConfig whole_tiles() {
  TileConfig config{.palette = 1};
  for (int tile = 0; tile < amx_tile_count; ++tile) {
    config.row_bytes[tile] = amx_row_bytes;
    config.rows[tile] = amx_tile_rows;
  }
  return config;
}

/// Gives this thread whole tiles. Another library may have changed them since the last product, so
/// it asks the CPU, which is quicker than to configure them anew.
template <class Tiles>
void configure_whole_tiles() {
  static constexpr TileConfig wanted = whole_tiles();
  if (Tiles::config() != wanted) Tiles::configure(wanted);
}

/// These follow the pseudocode of Intel's manual, on any CPU. Where an instruction would fault,
/// they throw. Strides are in bytes.
struct EmulatedTiles {
  /// `ldtilecfg`, which also zeroes all tiles.
  static void configure(const TileConfig& config);
  /// `sttilecfg`
  static TileConfig config();
  /// `tilerelease`
  static void release();

  /// `tilezero`
  template <int Tile>
  static void zero() {
    zero(Tile);
  }
  /// `tileloadd`
  template <int Tile>
  static void load(const void* from, Dim stride) {
    load(Tile, from, stride);
  }
  /// `tileloaddt1`, for rows that need not stay in the L1 cache.
  template <int Tile>
  static void stream(const void* from, Dim stride) {
    load(Tile, from, stride);
  }
  /// `tilestored`
  template <int Tile>
  static void store(void* to, Dim stride) {
    store(Tile, to, stride);
  }
  /// `tdpbf16ps` adds left [m, k] times right [k, n], in pairs of bf16, to the f32 sums [m, n].
  template <int Sums, int Left, int Right>
  static void multiply_add_bf16() {
    multiply_add_bf16(Sums, Left, Right);
  }
  /// `tdpbsud` does the same in fours of signed left bytes and unsigned right ones, into i32.
  template <int Sums, int Left, int Right>
  static void multiply_add_int8() {
    multiply_add_int8(Sums, Left, Right);
  }

 private:
  static void zero(int tile);
  static void load(int tile, const void* from, Dim stride);
  static void store(int tile, void* to, Dim stride);
  static void multiply_add_bf16(int sums, int left, int right);
  static void multiply_add_int8(int sums, int left, int right);
};

#ifdef __x86_64__
/// The process must have been permitted the tiles: see `may_use_amx`. The intrinsics of g++ 12 do
/// not tell the compiler what memory they touch, so that it drops stores which they need. These do.
struct HardwareTiles {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static TileConfig config() {
    TileConfig config;
    asm volatile("sttilecfg %0" : "=m"(config));
    return config;
  }
  static void release() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }
  template <int Tile>
  static void load(const void* from, Dim stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
  }
  template <int Tile>
  static void stream(const void* from, Dim stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(stride), "i"(Tile)
                 : "memory");
  }
  template <int Tile>
  static void store(void* to, Dim stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(Tile) : "memory");
  }
  template <int Sums, int Left, int Right>
  static void multiply_add_bf16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
  template <int Sums, int Left, int Right>
  static void multiply_add_int8() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
};
#endif

}  // namespace reel::detail::host
