// Q8_0, Q4_0, Q4_1, Q5_0 and Q5_1: 32 weights with one scale. But for Q8_0's, their encoders follow
// GGUF's usual rules, and so write the bytes that other tools do.
#include <cmath>
#include <numeric>
#include <tuple>

#include "dtypes/blocks.hpp"

namespace reel::detail {
namespace {

constexpr Dim small_block = 32;

float inverse_or_zero(float x) { return x != 0 ? 1 / x : 0; }

/// The first value of the largest magnitude, with its sign.
float extreme_of(const float* values) {
  return *std::max_element(values, values + small_block,
                           [](float a, float b) { return std::abs(a) < std::abs(b); });
}

/// Its codes are stored as signed bytes.
/// Of rounding each value to a multiple of `step`.
float squared_error(const float* values, float step) {
  // Adding this leaves a float no fraction, and unlike std::round it vectorizes.
  constexpr float rounder = 0x1.8p23F;
  const float inverse = inverse_or_zero(step);
  std::array<float, 8> sums{};
  for (Dim first = 0; first < small_block; first += 8) {
    for (Dim i = 0; i < 8; ++i) {
      const float error =
          values[first + i] - ((values[first + i] * inverse + rounder) - rounder) * step;
      sums[i] += error * error;
    }
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

/// Of a few scales, it takes the one that rounds best.
struct Q8Block {
  static constexpr int largest_code = 255;

  void encode(const float* values) {
    const float least_step = std::abs(extreme_of(values)) / 127;
    float least_error = INFINITY;
    scale.set(least_step);
    for (int trial = 0; trial < 16; ++trial) {
      StoredHalf candidate;
      candidate.set(least_step * (1 + 0.004F * static_cast<float>(trial)));
      const float error = squared_error(values, candidate.get());
      if (error < least_error) std::tie(least_error, scale) = std::pair(error, candidate);
    }
    const float inverse = inverse_or_zero(scale.get());
    for (Dim i = 0; i < small_block; ++i) {
      const float place = std::max(values[i] * inverse, -127.0F) + 128.5F;
      bytes[i] = static_cast<std::uint8_t>(Grid::truncated_code(place, largest_code) ^ 0x80);
    }
  }
  Grid grid(Dim /*first*/) const { return {scale.get(), 128}; }
  void read_codes(std::uint8_t* codes) const {
    for (Dim i = 0; i < small_block; ++i) codes[i] = bytes[i] ^ 0x80;
  }
  void write_codes(const std::uint8_t* codes) {
    for (Dim i = 0; i < small_block; ++i) bytes[i] = codes[i] ^ 0x80;
  }

  StoredHalf scale;
  std::array<std::uint8_t, small_block> bytes;
};

/// Byte j has code j in its low half, and code j + 16 in its high one.
struct Nibbles {
  static constexpr int largest_code = 15;

  void read(std::uint8_t* codes) const {
    for (Dim j = 0; j < 16; ++j) {
      codes[j] = bytes[j] & 15;
      codes[j + 16] = bytes[j] >> 4;
    }
  }
  void write(const std::uint8_t* codes) {
    for (Dim j = 0; j < 16; ++j) {
      bytes[j] = static_cast<std::uint8_t>((codes[j] & 15) | codes[j + 16] << 4);
    }
  }

  std::array<std::uint8_t, 16> bytes;
};

/// Bit j of the first four bytes is the fifth of code j.
struct FiveBits {
  static constexpr int largest_code = 31;

  void read(std::uint8_t* codes) const {
    low.read(codes);
    for (Dim j = 0; j < small_block; ++j) codes[j] |= (high[j / 8] >> j % 8 & 1) << 4;
  }
  void write(const std::uint8_t* codes) {
    low.write(codes);
    high = {};
    for (Dim j = 0; j < small_block; ++j) high[j / 8] |= codes[j] >> 4 << j % 8;
  }

  std::array<std::uint8_t, 4> high;
  Nibbles low;
};

template <class Codes>
void round_into(Codes& stored, const float* values, float origin, float step, int zero) {
  const float inverse = inverse_or_zero(step);
  std::array<std::uint8_t, small_block> codes;
  for (Dim i = 0; i < small_block; ++i) {
    const float place = (values[i] - origin) * inverse + (static_cast<float>(zero) + 0.5F);
    codes[i] = static_cast<std::uint8_t>(Grid::truncated_code(place, Codes::largest_code));
  }
  stored.write(codes.data());
}

/// The middle code stands for 0, and code 0 for the value of the largest magnitude.
template <class Codes>
struct CentredBlock {
  static constexpr int largest_code = Codes::largest_code;
  static constexpr int zero = (largest_code + 1) / 2;

  void encode(const float* values) {
    const float step = extreme_of(values) / -zero;
    scale.set(step);
    round_into(stored, values, 0, step, zero);
  }
  Grid grid(Dim /*first*/) const { return {scale.get(), zero}; }
  void read_codes(std::uint8_t* codes) const { stored.read(codes); }
  void write_codes(const std::uint8_t* codes) { stored.write(codes); }

  StoredHalf scale;
  Codes stored;
};

/// The codes reach from the least value to the greatest.
template <class Codes>
struct OffsetBlock {
  static constexpr int largest_code = Codes::largest_code;

  void encode(const float* values) {
    const auto [least, greatest] = std::minmax_element(values, values + small_block);
    const float step = (*greatest - *least) / largest_code;
    scale.set(step);
    offset.set(*least);
    round_into(stored, values, *least, step, 0);
  }
  Grid grid(Dim /*first*/) const { return {scale.get(), 0, offset.get()}; }
  void read_codes(std::uint8_t* codes) const { stored.read(codes); }
  void write_codes(const std::uint8_t* codes) { stored.write(codes); }

  StoredHalf scale, offset;
  Codes stored;
};

}  // namespace

constinit const Codec q8_0_codec = block_codec<Q8Block, DType::q8_0>();
constinit const Codec q4_0_codec = block_codec<CentredBlock<Nibbles>, DType::q4_0>();
constinit const Codec q4_1_codec = block_codec<OffsetBlock<Nibbles>, DType::q4_1>();
constinit const Codec q5_0_codec = block_codec<CentredBlock<FiveBits>, DType::q5_0>();
constinit const Codec q5_1_codec = block_codec<OffsetBlock<FiveBits>, DType::q5_1>();

}  // namespace reel::detail
