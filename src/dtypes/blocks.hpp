#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "core/codecs.hpp"
#include "dtypes/small_floats.hpp"

// A quantized dtype stores a block of weights as small unsigned codes, and the scales that say what
// the codes stand for. The layouts are GGUF's.
namespace reel::detail {

/// So many neighbours always share their Grid.
constexpr Dim grid_length = 16;
constexpr Dim longest_block = 256;

/// The values that the codes of some neighbours stand for.
struct Grid {
  float scale = 0;
  int zero = 0;
  float offset = 0;

  float value(int code) const { return scale * static_cast<float>(code - zero) + offset; }

  /// The code whose value is nearest to x.
  int code(float x, int largest) const {
    if (scale == 0) return zero;
    const float place = (x - offset) / scale + (static_cast<float>(zero) + 0.5F);
    return truncated_code(place, largest);
  }

  /// NaN gives 0.
  static int truncated_code(float place, int largest) {
    return place > 0 ? static_cast<int>(std::min(place, static_cast<float>(largest))) : 0;
  }
};

/// The steps of a block's codec, which rounding with error feedback takes one by one.
struct BlockFormat {
  int largest_code;
  /// Chooses the scales of a block, and its codes.
  void (*encode)(const float* values, std::byte* block);
  /// The grid of the elements from `first` on.
  Grid (*grid)(const std::byte* block, Dim first);
  void (*read_codes)(const std::byte* block, std::uint8_t* codes);
  /// Leaves the scales as they are.
  void (*write_codes)(const std::uint8_t* codes, std::byte* block);
};

inline const BlockFormat& block_format(DType dtype) { return *traits_of(dtype).codec->blocks; }

/// An f16 in a block, which has no alignment.
struct StoredHalf {
  std::array<std::uint8_t, 2> bytes;

  float get() const { return F16Format::decode(std::bit_cast<std::uint16_t>(bytes)); }
  /// A scale saturates, so that it never becomes infinite.
  void set(float value) {
    bytes =
        std::bit_cast<decltype(bytes)>(F16Format::encode(std::clamp(value, -65504.0F, 65504.0F)));
  }
};

/// `Block` is the layout of one block, with a member function for each step.
template <class Block>
inline constexpr BlockFormat block_format_of{
    Block::largest_code,
    [](const float* values, std::byte* block) { reinterpret_cast<Block*>(block)->encode(values); },
    [](const std::byte* block, Dim first) {
      return reinterpret_cast<const Block*>(block)->grid(first);
    },
    [](const std::byte* block, std::uint8_t* codes) {
      reinterpret_cast<const Block*>(block)->read_codes(codes);
    },
    [](const std::uint8_t* codes, std::byte* block) {
      reinterpret_cast<Block*>(block)->write_codes(codes);
    }};

template <class Block, DType Of>
constexpr Codec block_codec() {
  constexpr Dim length = block_length(Of);
  static_assert(sizeof(Block) == size_of(Of, length) && alignof(Block) == 1);
  return {[](const std::byte* stored, Dim count, std::byte* wide) {
            const auto* block = reinterpret_cast<const Block*>(stored);
            auto* to = reinterpret_cast<float*>(wide);
            for (Dim done = 0; done < count; done += length, ++block) {
              std::array<std::uint8_t, length> codes;
              block->read_codes(codes.data());
              for (Dim first = 0; first < length; first += grid_length) {
                const Grid grid = block->grid(first);
                for (Dim i = first; i < first + grid_length; ++i)
                  to[done + i] = grid.value(codes[i]);
              }
            }
          },
          [](const std::byte* wide, Dim count, std::byte* stored) {
            auto* block = reinterpret_cast<Block*>(stored);
            const auto* from = reinterpret_cast<const float*>(wide);
            for (Dim done = 0; done < count; done += length) (block++)->encode(from + done);
          },
          &block_format_of<Block>};
}

}  // namespace reel::detail
