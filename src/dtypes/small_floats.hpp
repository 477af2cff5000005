#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

// A format says how one element of type Stored becomes one of type Wide, and back.
namespace reel::detail {

constexpr std::uint32_t f32_sign = 0x80000000;
constexpr std::uint32_t f32_infinity = 0x7F800000;
constexpr int f32_fraction_bits = 23;

/// `bits >> shift`, rounded to the nearest and on a tie to the even one.
constexpr std::uint32_t shift_rounding(std::uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

/// The upper half of an f32.
struct Bf16Format {
  using Stored = std::uint16_t;
  using Wide = float;

  static Wide decode(Stored bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
  static Stored encode(Wide value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return static_cast<Stored>((bits & ~f32_sign) > f32_infinity ? 0x7FC0
                                                                 : shift_rounding(bits, 16));
  }
};

/// A sign, an exponent and a fraction, laid out as in IEEE 754. A format with no infinity keeps
/// only its highest code for NaN, and saturates.
template <class Bits, int exponent_bits, bool has_infinity>
struct SmallFloatFormat {
  using Stored = Bits;
  using Wide = float;

  static constexpr int sign_place = 8 * sizeof(Bits) - 1;
  static constexpr int fraction_bits = sign_place - exponent_bits;
  static constexpr int lost_bits = f32_fraction_bits - fraction_bits;
  static constexpr int bias = (1 << (exponent_bits - 1)) - 1;
  /// The difference between f32's exponent and this one, in the place of f32's.
  static constexpr std::uint32_t rebias = (127 - bias) << f32_fraction_bits;
  static constexpr std::uint32_t nan = (1U << sign_place) - 1;
  static constexpr std::uint32_t first_special =
      has_infinity ? nan >> fraction_bits << fraction_bits : nan;
  static constexpr float least_subnormal = 1.0F / (1 << (bias + fraction_bits - 1));

  static Wide decode(Stored bits) {
    const std::uint32_t code = bits & nan;
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(static_cast<float>(code) * least_subnormal);
    const std::uint32_t size = code >= first_special        ? code << lost_bits | f32_infinity
                               : code >> fraction_bits == 0 ? subnormal
                                                            : (code << lost_bits) + rebias;
    return std::bit_cast<float>(size | std::uint32_t{bits} >> sign_place << 31);
  }

  static Stored encode(Wide value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = bits & ~f32_sign;
    constexpr std::uint32_t leading_one = 1U << f32_fraction_bits;
    const int exponent = static_cast<int>(size >> f32_fraction_bits) - 127 + bias;
    const std::uint32_t rounded = exponent > 0
                                      ? shift_rounding(size - rebias, lost_bits)
                                      : shift_rounding(size % leading_one | leading_one,
                                                       std::min(lost_bits + 1 - exponent, 31));
    const std::uint32_t code =
        size > f32_infinity ? nan : std::min(rounded, has_infinity ? first_special : nan - 1);
    return static_cast<Stored>(code | bits >> 31 << sign_place);
  }
};

using F16Format = SmallFloatFormat<std::uint16_t, 5, true>;

}  // namespace reel::detail
