// The exponentials of a softmax. Highway includes this once for each target.
#if defined(REEL_CPU_SIMD_SOFTMAX_EXP_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_SOFTMAX_EXP_HPP
#undef REEL_CPU_SIMD_SOFTMAX_EXP_HPP
#else
#define REEL_CPU_SIMD_SOFTMAX_EXP_HPP
#endif

#include <type_traits>

#include "cpu/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Replaces each x, which is at most 0, by exp(x), or by 0 below -87.7. The vectors take each step
/// together, since one alone is a chain too long for the CPU to overlap with the next. The error
/// grows by 1.4e-8 of the value for each unit below 0, where a softmax's weights no longer count.
template <int Count>
HWY_INLINE void softmax_exp(Floats (&x)[Count]) {
  constexpr double ln2 = std::numbers::ln2;
  // This is the polynomial of scaled_exp, for 2^x, from the highest power down.
  constexpr std::array<double, 6> terms{0.00829029306 * ln2 * ln2 * ln2 * ln2 * ln2,
                                        0.0418981204 * ln2 * ln2 * ln2 * ln2,
                                        0.166676376 * ln2 * ln2 * ln2,
                                        0.499991481 * ln2 * ln2,
                                        0.999999706 * ln2,
                                        1};
  const Floats lowest = splat<float>(-88);
  const Floats log2e = splat<float>(std::numbers::log2e);
  const Floats rounder = splat<float>(0x1.8p23 + 127);
  Floats rounded[Count];
  Floats value[Count];
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) x[i] = hn::IfThenElse(x[i] < lowest, lowest, x[i]);
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) rounded[i] = hn::MulAdd(x[i], log2e, rounder);
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) x[i] = hn::MulSub(x[i], log2e, rounded[i] - rounder);
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) value[i] = splat<float>(terms[0]);
#pragma GCC unroll 5
  for (int term = 1; term < 6; ++term) {
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) {
      value[i] = hn::MulAdd(value[i], x[i], splat<float>(terms[term]));
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) {
    const auto power = hn::ShiftLeft<23>(hn::BitCast(Tag<std::uint32_t>{}, rounded[i]));
    x[i] = value[i] * hn::BitCast(Tag<float>{}, power);
  }
}

template <int Count>
HWY_INLINE void softmax_exp(Doubles (&x)[Count]) {
  for (Doubles& each : x) each = exp(each);
}

/// Calls take(i, exp(exponent(i))) for each i of [0, count), in order.
template <class T>
HWY_INLINE void for_each_exp(Dim count, auto exponent, auto take) {
  constexpr int together = 4;
  Dim first = 0;
  for (; first + together <= count; first += together) {
    Vec<T> x[together];
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) x[i] = exponent(first + i);
    softmax_exp(x);
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) take(first + i, x[i]);
  }
  for (; first < count; ++first) {
    Vec<T> x[1] = {exponent(first)};
    softmax_exp(x);
    take(first, x[0]);
  }
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
