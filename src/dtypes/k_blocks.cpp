// The K-quants Q4_K, Q5_K and Q6_K: 256 weights in groups, whose scales are themselves small
// integers on a scale of the block's. The encoders search for the least squared error.
#include <cmath>
#include <limits>
#include <span>

#include "dtypes/blocks.hpp"

namespace reel::detail {
namespace {

constexpr Dim k_block = 256;

using Group = std::span<const float>;
using BlockCodes = std::array<std::uint8_t, k_block>;

/// The sums over a group, with each value at its nearest code, from which least squares follow.
struct Rounded {
  Rounded(Group values, const Grid& grid, int largest_code) {
    const float inverse = grid.scale != 0 ? 1 / grid.scale : 0;
    const auto zero = static_cast<float>(grid.zero);
    const auto top = static_cast<float>(largest_code);
    // Separate lanes let the compiler use vectors, and keep the order of the sums.
    constexpr std::size_t width = 4;
    std::array<float, width> q{}, qq{}, qx{}, errors{};
    for (std::size_t first = 0; first < values.size(); first += width) {
      for (std::size_t i = 0; i < width; ++i) {
        const float x = values[first + i];
        const float place = (x - grid.offset) * inverse + (zero + 0.5F);
        const float within = place > 0 ? (place < top ? place : top) : 0;
        const float step = static_cast<float>(static_cast<int>(within)) - zero;
        const float miss = grid.scale * step + grid.offset - x;
        q[i] += step;
        qq[i] += step * step;
        qx[i] += step * x;
        errors[i] += miss * miss;
      }
    }
    for (std::size_t i = 0; i < width; ++i) {
      steps += q[i];
      squares += qq[i];
      products += qx[i];
      error += errors[i];
    }
  }

  float steps = 0, squares = 0, products = 0, error = 0;
};

/// Keeps the best of the grids that it is offered for a group.
struct GridSearch {
  /// Returns whether `candidate` is the best so far.
  bool offer(const Grid& candidate) {
    const float its_error = Rounded(values, candidate, largest_code).error;
    if (!(its_error < error)) return false;
    error = its_error;
    best = candidate;
    return true;
  }

  Group values;
  int largest_code;
  Grid best{};
  float error = std::numeric_limits<float>::infinity();
};

/// Spreads the range over about all codes in several ways, and fits a line to each rounding. The
/// format has no positive offsets.
Grid fit_with_offset(Group values, int largest_code) {
  const auto [least, greatest] = std::minmax_element(values.begin(), values.end());
  const float bottom = std::min(*least, 0.0F);
  const auto count = static_cast<float>(values.size());
  float total = 0;
  for (const float x : values) total += x;
  GridSearch search{values, largest_code};
  for (int stretch = -2; stretch <= 4; ++stretch) {
    const float spare = 0.4F * static_cast<float>(stretch);
    const float step = (*greatest - bottom) / (static_cast<float>(largest_code) + spare);
    for (const float share_below : {0.0F, 0.5F, 1.0F}) {
      const Rounded r(values, {step, 0, bottom + step * spare * share_below}, largest_code);
      const float determinant = count * r.squares - r.steps * r.steps;
      if (determinant <= 0) continue;
      const float offset = std::min((r.squares * total - r.steps * r.products) / determinant, 0.0F);
      search.offer({(r.products - offset * r.steps) / r.squares, 0, offset});
    }
  }
  search.offer({(*greatest - bottom) / static_cast<float>(largest_code), 0, bottom});
  return search.best;
}

Grid fit_centred(Group values, int largest_code) {
  const int zero = (largest_code + 1) / 2;
  const float extreme = *std::max_element(
      values.begin(), values.end(), [](float a, float b) { return std::abs(a) < std::abs(b); });
  GridSearch search{values, largest_code, {0, zero}};
  for (int stretch = -10; stretch <= 4; ++stretch) {
    const float steps = static_cast<float>(zero) + 0.2F * static_cast<float>(stretch);
    const Rounded r(values, {-extreme / steps, zero}, largest_code);
    if (r.squares > 0) search.offer({r.products / r.squares, zero});
  }
  return search.best;
}

/// The whole number at or below value / unit, within the bounds.
int multiple_below(float value, float unit, int least, int most) {
  const float place = unit != 0 ? value / unit - static_cast<float>(least) : 0;
  return least + Grid::truncated_code(place, most - least);
}

template <class Block>
void round_to_grids(Block& block, const float* values) {
  BlockCodes codes;
  for (Dim first = 0; first < k_block; first += grid_length) {
    const Grid grid = block.grid(first);
    for (Dim i = first; i < first + grid_length; ++i) {
      codes[i] = static_cast<std::uint8_t>(grid.code(values[i], Block::largest_code));
    }
  }
  block.write_codes(codes.data());
}

/// Eight groups of 32 each have a 6-bit scale and a 6-bit offset.
class GroupScales {
 public:
  static constexpr Dim group = 32;

  void choose(const float* values, int largest_code) {
    std::array<Grid, 8> wanted;
    float widest = 0, lowest = 0;
    for (Dim j = 0; j < 8; ++j) {
      wanted[j] = fit_with_offset({values + j * group, group}, largest_code);
      widest = std::max(widest, wanted[j].scale);
      lowest = std::min(lowest, wanted[j].offset);
    }
    scale_unit_.set(widest / 63);
    offset_unit_.set(-lowest / 63);
    bits_ = {};
    for (Dim j = 0; j < 8; ++j) {
      GridSearch search{{values + j * group, group}, largest_code};
      const int near_scale = multiple_below(wanted[j].scale, scale_unit_.get(), 0, 62);
      const int near_offset = multiple_below(-wanted[j].offset, offset_unit_.get(), 0, 62);
      std::pair best(0, 0);
      for (const int scale : {near_scale, near_scale + 1}) {
        for (int offset = std::max(near_offset - 1, 0); offset <= std::min(near_offset + 2, 63);
             ++offset) {
          if (search.offer(grid_of(scale, offset))) best = {scale, offset};
        }
      }
      store(j, best.first, best.second);
    }
  }

  Grid grid(Dim first) const {
    const Dim j = first / group;
    if (j < 4) return grid_of(bits_[j] & 63, bits_[j + 4] & 63);
    return grid_of((bits_[j + 4] & 15) | bits_[j - 4] >> 6 << 4,
                   bits_[j + 4] >> 4 | bits_[j] >> 6 << 4);
  }

 private:
  Grid grid_of(int scale, int offset) const {
    return {scale_unit_.get() * static_cast<float>(scale), 0,
            -offset_unit_.get() * static_cast<float>(offset)};
  }

  void store(Dim j, int scale, int offset) {
    if (j < 4) {
      bits_[j] |= scale;
      bits_[j + 4] |= offset;
    } else {
      bits_[j + 4] |= (scale & 15) | (offset & 15) << 4;
      bits_[j - 4] |= scale >> 4 << 6;
      bits_[j] |= offset >> 4 << 6;
    }
  }

  StoredHalf scale_unit_, offset_unit_;
  std::array<std::uint8_t, 12> bits_;
};

/// Two groups in a row share 32 bytes, the first in their low halves.
struct PairedNibbles {
  void read(std::uint8_t* codes) const {
    for (Dim i = 0; i < k_block; i += 64) {
      for (Dim l = 0; l < 32; ++l) {
        codes[i + l] = bytes[i / 2 + l] & 15;
        codes[i + 32 + l] = bytes[i / 2 + l] >> 4;
      }
    }
  }
  void write(const std::uint8_t* codes) {
    for (Dim i = 0; i < k_block; i += 64) {
      for (Dim l = 0; l < 32; ++l) {
        bytes[i / 2 + l] = static_cast<std::uint8_t>((codes[i + l] & 15) | codes[i + 32 + l] << 4);
      }
    }
  }

  std::array<std::uint8_t, k_block / 2> bytes;
};

struct Q4KBlock {
  static constexpr int largest_code = 15;

  void encode(const float* values) {
    scales.choose(values, largest_code);
    round_to_grids(*this, values);
  }
  Grid grid(Dim first) const { return scales.grid(first); }
  void read_codes(std::uint8_t* codes) const { low.read(codes); }
  void write_codes(const std::uint8_t* codes) { low.write(codes); }

  GroupScales scales;
  PairedNibbles low;
};

/// Bit j of `high[l]` is the fifth of code l in group j.
struct Q5KBlock {
  static constexpr int largest_code = 31;

  void encode(const float* values) {
    scales.choose(values, largest_code);
    round_to_grids(*this, values);
  }
  Grid grid(Dim first) const { return scales.grid(first); }
  void read_codes(std::uint8_t* codes) const {
    low.read(codes);
    for (Dim j = 0; j < 8; ++j) {
      for (Dim l = 0; l < 32; ++l) codes[32 * j + l] |= (high[l] >> j & 1) << 4;
    }
  }
  void write_codes(const std::uint8_t* codes) {
    low.write(codes);
    high = {};
    for (Dim i = 0; i < k_block; ++i) high[i % 32] |= codes[i] >> 4 << i / 32;
  }

  GroupScales scales;
  std::array<std::uint8_t, 32> high;
  PairedNibbles low;
};

/// Sixteen groups of 16 each have a signed 8-bit scale.
struct Q6KBlock {
  static constexpr int largest_code = 63;
  static constexpr int zero = 32;

  void encode(const float* values) {
    std::array<float, 16> wanted;
    float extreme = 0;
    for (Dim j = 0; j < 16; ++j) {
      wanted[j] = fit_centred({values + j * grid_length, grid_length}, largest_code).scale;
      if (std::abs(wanted[j]) > std::abs(extreme)) extreme = wanted[j];
    }
    unit.set(extreme / -128);
    for (Dim j = 0; j < 16; ++j) {
      GridSearch search{{values + j * grid_length, grid_length}, largest_code};
      const int near = multiple_below(wanted[j], unit.get(), -127, 125);
      scales[j] = 0;
      for (int scale = near - 1; scale <= near + 2; ++scale) {
        if (search.offer(grid_of(scale))) scales[j] = static_cast<std::int8_t>(scale);
      }
    }
    round_to_grids(*this, values);
  }
  Grid grid_of(int scale) const { return {unit.get() * static_cast<float>(scale), zero}; }
  Grid grid(Dim first) const { return grid_of(scales[first / grid_length]); }

  // Code l of run j of 32 has four bits in `low` and two in `high`.
  static Dim low_place(Dim j, Dim l) { return j / 4 * 64 + j % 2 * 32 + l; }
  static Dim high_place(Dim j, Dim l) { return j / 4 * 32 + l; }

  void read_codes(std::uint8_t* codes) const {
    for (Dim j = 0; j < 8; ++j) {
      for (Dim l = 0; l < 32; ++l) {
        codes[32 * j + l] =
            static_cast<std::uint8_t>((low[low_place(j, l)] >> j % 4 / 2 * 4 & 15) |
                                      (high[high_place(j, l)] >> j % 4 * 2 & 3) << 4);
      }
    }
  }
  void write_codes(const std::uint8_t* codes) {
    low = {};
    high = {};
    for (Dim j = 0; j < 8; ++j) {
      for (Dim l = 0; l < 32; ++l) {
        low[low_place(j, l)] |= (codes[32 * j + l] & 15) << j % 4 / 2 * 4;
        high[high_place(j, l)] |= codes[32 * j + l] >> 4 << j % 4 * 2;
      }
    }
  }

  std::array<std::uint8_t, 128> low;
  std::array<std::uint8_t, 64> high;
  std::array<std::int8_t, 16> scales;
  StoredHalf unit;
};

}  // namespace

constinit const Codec q4_k_codec = block_codec<Q4KBlock, DType::q4_k>();
constinit const Codec q5_k_codec = block_codec<Q5KBlock, DType::q5_k>();
constinit const Codec q6_k_codec = block_codec<Q6KBlock, DType::q6_k>();

}  // namespace reel::detail
