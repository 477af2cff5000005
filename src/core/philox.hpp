#pragma once

#include <array>
#include <cstdint>

namespace reel::detail {

using PhiloxBlock = std::array<std::uint32_t, 4>;

constexpr int philox_rounds = 10;
constexpr std::array<std::uint32_t, 2> philox_factors{0xD2511F53, 0xCD9E8D57};
constexpr std::array<std::uint32_t, 2> philox_key_steps{0x9E3779B9, 0xBB67AE85};

/// Philox4x32-10 (Salmon et al., 2011). A key's stream is the blocks of domain 0, in order;
/// the other domains derive new keys. Left to itself, clang would call it for every draw.
[[gnu::always_inline]] constexpr PhiloxBlock philox(std::uint64_t key, std::uint64_t index,
                                                    std::uint64_t domain = 0) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  const auto high = [](std::uint64_t x) { return static_cast<std::uint32_t>(x >> 32); };
  PhiloxBlock block{low(index), high(index), low(domain), high(domain)};
  std::uint32_t key0 = low(key);
  std::uint32_t key1 = high(key);
#pragma GCC unroll 10
  for (int round = 0; round < philox_rounds; ++round) {
    const std::uint64_t first = std::uint64_t{philox_factors[0]} * block[0];
    const std::uint64_t second = std::uint64_t{philox_factors[1]} * block[2];
    block = {high(second) ^ block[1] ^ key0, low(second), high(first) ^ block[3] ^ key1,
             low(first)};
    key0 += philox_key_steps[0];
    key1 += philox_key_steps[1];
  }
  return block;
}

constexpr std::uint64_t join_words(std::uint32_t low, std::uint32_t high) {
  return std::uint64_t{high} << 32 | low;
}

/// Element i of a Bernoulli draw is true when word i of the stream is below this.
constexpr std::uint64_t bernoulli_threshold(double p) {
  return static_cast<std::uint64_t>(p * 0x1p32);
}

}  // namespace reel::detail
