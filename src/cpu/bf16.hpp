#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace reel::detail::host {

/// The upper half of an f32.
struct Bf16 {
  Bf16() = default;
  /// To the nearest, and on a tie to the even one.
  explicit Bf16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>(std::isnan(value) ? 0x7FC0
                                                        : (word + 0x7FFF + (word >> 16 & 1)) >> 16);
  }

  float widened() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits = 0;
};

}  // namespace reel::detail::host
