#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "core/philox.hpp"
#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/random.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

constexpr Dim draws_per_task = 2048;

/// This many Philox blocks are computed together, which hides the multiplications' latency.
constexpr Dim blocks_at_once = 16;

/// Writes the words of `Blocks` blocks from `first` on, as `philox` gives them.
template <Dim Blocks>
void philox_blocks(std::uint64_t key, std::uint64_t first, std::uint32_t* out) {
#if HWY_TARGET == HWY_SCALAR
  for (std::uint64_t i = 0; i < Blocks; ++i) {
    std::copy_n(philox(key, first + i).begin(), 4, out + 4 * i);
  }
#else
  // Each word is the low half of a 64-bit lane. The high half holds whatever was left there.
  using Wide = Vec<std::uint64_t>;
  const Tag<std::uint64_t> wide;
  const Tag<std::uint32_t> narrow;
  const auto times = [&](Wide word, std::uint32_t factor) {
    return hn::MulEven(hn::BitCast(narrow, word), hn::Set(narrow, factor));
  };
  const auto joined = [&](Wide low, Wide high) {
    return hn::Or(hn::And(low, hn::Set(wide, 0xFFFFFFFF)), hn::ShiftLeft<32>(high));
  };
  std::array<std::uint64_t, 2 * Blocks> pairs;
#pragma GCC unroll 8
  for (Dim i = 0; i < Blocks; i += lanes<std::uint64_t>) {
    const Wide index = hn::Iota(wide, 0) + hn::Set(wide, first + i);
    std::array<Wide, 4> block{index, hn::ShiftRight<32>(index), hn::Zero(wide), hn::Zero(wide)};
#pragma GCC unroll 10
    for (std::uint64_t round = 0; round < philox_rounds; ++round) {
      const Wide left = times(block[0], philox_factors[0]);
      const Wide right = times(block[2], philox_factors[1]);
      const Wide key0 = hn::Set(wide, key + round * philox_key_steps[0]);
      const Wide key1 = hn::Set(wide, (key >> 32) + round * philox_key_steps[1]);
      block = {hn::ShiftRight<32>(right) ^ block[1] ^ key0, right,
               hn::ShiftRight<32>(left) ^ block[3] ^ key1, left};
    }
    hn::StoreInterleaved2(joined(block[0], block[1]), joined(block[2], block[3]), wide,
                          pairs.data() + 2 * i);
  }
  std::memcpy(out, pairs.data(), sizeof pairs);
#endif
}

HWY_FLATTEN void random_words(Key key, Dim first, Dim count, std::uint32_t* out) {
  constexpr Dim at_once = 4 * blocks_at_once;
  for (Dim skipped = first % 4; count > 0; skipped = 0) {
    std::array<std::uint32_t, at_once> words;
    const Dim taken = std::min(count, at_once - skipped);
    // The rows of a short sequence's attention need only a few words each.
    if (skipped + taken <= at_once / 2) {
      philox_blocks<blocks_at_once / 2>(key.bits(), first / 4, words.data());
    } else {
      philox_blocks<blocks_at_once>(key.bits(), first / 4, taken == at_once ? out : words.data());
    }
    if (taken < at_once) std::copy_n(words.data() + skipped, taken, out);
    out += taken;
    first += taken;
    count -= taken;
  }
}

/// Sets out[i] = make(i, words), where `words` are element i's own `Words` of the stream.
template <Dim Words, class T, class Make>
void draw_each(Key key, const View& out, Make make) {
  parallel_blocks(out.shape.numel(), draws_per_task, [&](Dim begin, Dim end) {
    std::array<std::uint32_t, draws_per_task * Words> words;
    random_words(key, begin * Words, (end - begin) * Words, words.data());
    T* to = out.as<T>();
    for (Dim i = begin; i < end; ++i) to[i] = make(i, words.data() + (i - begin) * Words);
  });
}

/// The result is in [0, 1), and comes from as many of the 64 bits as T can hold.
template <class T>
T unit_interval(const std::uint32_t* words) {
  constexpr int digits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<Dim>(join_words(words[0], words[1]) >> (64 - digits))) /
         static_cast<T>(Dim{1} << digits);
}

/// This is the Box-Muller transform. Each pair of elements shares a block: a radius and an angle.
template <class T>
void draw_normal(Key key, const View& out) {
  const Dim count = out.shape.numel();
  parallel_blocks(count, draws_per_task, [&](Dim begin, Dim end) {
    for (Dim i = begin; i < end; i += 2) {
      const PhiloxBlock block = philox(key.bits(), static_cast<std::uint64_t>(i / 2));
      const double radius = std::sqrt(-2 * std::log(1 - unit_interval<double>(block.data())));
      const double angle = 2 * std::numbers::pi * unit_interval<double>(block.data() + 2);
      const std::array<double, 2> pair{radius * std::cos(angle), radius * std::sin(angle)};
      std::copy_n(pair.begin(), std::min<Dim>(2, end - i), out.as<T>() + i);
    }
  });
}

void random(Key key, const Distribution& distribution, const View& out) {
  switch (distribution.kind) {
    case Distribution::uniform:
      return with_floating_type(out.dtype, [&]<class T>(T) {
        draw_each<2, T>(key, out,
                        [](Dim, const std::uint32_t* words) { return unit_interval<T>(words); });
      });
    case Distribution::normal:
      return with_floating_type(out.dtype, [&]<class T>(T) { draw_normal<T>(key, out); });
    case Distribution::integer: {
      const auto low = static_cast<std::uint64_t>(distribution.low);
      const std::uint64_t range = static_cast<std::uint64_t>(distribution.high) - low;
      // Scaling 64 bits is uneven by at most range / 2^64.
      return draw_each<2, Dim>(key, out, [=](Dim, const std::uint32_t* words) {
        const auto scaled = static_cast<__uint128_t>(join_words(words[0], words[1])) * range;
        return static_cast<Dim>(low + static_cast<std::uint64_t>(scaled >> 64));
      });
    }
    case Distribution::bernoulli:
      return draw_each<1, bool>(key, out,
                                [threshold = bernoulli_threshold(distribution.p)](
                                    Dim, const std::uint32_t* word) { return *word < threshold; });
  }
}

void dropout(const View& x, double p, Key key, const View& out) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    draw_each<1, T>(key, out,
                    [from = x.as<T>(), threshold = bernoulli_threshold(1 - p),
                     gain = static_cast<T>(dropout_gain(p))](Dim i, const std::uint32_t* word) {
                      // The choice is made by bits, since a branch here would be mispredicted.
                      using Bits = hwy::MakeUnsigned<T>;
                      return std::bit_cast<T>(std::bit_cast<Bits>(from[i] * gain) &
                                              -static_cast<Bits>(*word < threshold));
                    });
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(random_words);
HWY_EXPORT(random);
HWY_EXPORT(dropout);

void random_words(Key key, Dim first, Dim count, std::uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(random_words)(key, first, count, out);
}
void random(Key key, const Distribution& distribution, const View& out) {
  HWY_DYNAMIC_DISPATCH(random)(key, distribution, out);
}
void dropout(const View& x, double p, Key key, const View& out) {
  HWY_DYNAMIC_DISPATCH(dropout)(x, p, key, out);
}

}  // namespace reel::detail::host
#endif
