// In f32 these functions of vectors are minimax polynomials, good to about 2e-7 of the value. In
// f64, which serves for checking, they call the C library on each lane.
#if defined(REEL_CPU_SIMD_MATH_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_MATH_HPP
#undef REEL_CPU_SIMD_MATH_HPP
#else
#define REEL_CPU_SIMD_MATH_HPP
#endif

#include <cmath>
#include <cstdint>
#include <numbers>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

using Floats = Vec<float>;
using Doubles = Vec<double>;

/// Returns first + x * (second + x * (...)).
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat<float>(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat<float>(first));
  }
}

/// Returns exp(x) / 2^shift, while that is a normal number.
HWY_INLINE Floats scaled_exp(Floats x, Floats shift) {
  // Adding this rounds x / ln 2 to a whole n, and leaves n's exponent field in the low bits.
  const Floats rounder = splat<float>(0x1.8p23 + 127) - shift;
  const Floats rounded = hn::MulAdd(x, splat<float>(std::numbers::log2e), rounder);
  const Floats n = rounded - rounder;
  constexpr double ln2_head = 0x1.62ep-1;
  const Floats rest = hn::NegMulAdd(n, splat<float>(std::numbers::ln2 - ln2_head),
                                    hn::NegMulAdd(n, splat<float>(ln2_head), x));
  const auto power = hn::ShiftLeft<23>(hn::BitCast(Tag<std::uint32_t>{}, rounded));
  return hn::BitCast(Tag<float>{}, power) *
         polynomial(rest, 1, 0.999999706, 0.499991481, 0.166676376, 0.0418981204, 0.00829029306);
}

/// x must be at most 0. The result is 0 where exp would be subnormal.
HWY_INLINE Floats exp_of_negative(Floats x) {
  return hn::IfThenZeroElse(x < splat<float>(-87.3), scaled_exp(x, splat<float>(0)));
}

HWY_INLINE Floats exp(Floats x) {
  // The result is made in two factors, so that overflow and underflow come where they should.
  const auto positive = x > splat<float>(0);
  const Floats held =
      hn::IfThenElse(hn::Abs(x) > splat<float>(110), hn::CopySign(splat<float>(110), x), x);
  return scaled_exp(held, hn::IfThenElse(positive, splat<float>(64), splat<float>(-64))) *
         hn::IfThenElse(positive, splat<float>(0x1p64), splat<float>(0x1p-64));
}

HWY_INLINE Doubles exp(Doubles x) {
  return each_lane(x, [](double v) { return std::exp(v); });
}
HWY_INLINE Doubles exp_of_negative(Doubles x) { return exp(x); }

HWY_INLINE Floats tanh(Floats x) {
  const Floats one = splat<float>(1);
  const Floats square = x * x;
  const Floats near_zero = hn::MulAdd(
      x * square, polynomial(square, -0.333329466, 0.133207239, -0.0526717382, 0.0164374327), x);
  const Floats e = exp_of_negative(hn::Abs(x) * splat<float>(-2));
  return hn::IfThenElse(hn::Abs(x) < splat<float>(0.55), near_zero,
                        hn::CopySign((one - e) / (one + e), x));
}

HWY_INLINE Doubles tanh(Doubles x) {
  return each_lane(x, [](double v) { return std::tanh(v); });
}

/// A gate is a function that rises from 0 to 1. Its slope is exactly 0 far out.
template <class V>
struct Gate {
  V value, slope;
};

template <class V>
HWY_INLINE Gate<V> sigmoid(V x) {
  const V one = splat<Lane<V>>(1);
  const V e = exp_of_negative(hn::Neg(hn::Abs(x)));
  const V larger = one / (one + e);
  const V smaller = e * larger;
  return {hn::IfThenElse(x < splat<Lane<V>>(0), smaller, larger), smaller * larger};
}

inline constexpr double inverse_root_two_pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

/// This is the standard normal distribution function.
HWY_INLINE Gate<Floats> normal_cdf(Floats x) {
  const Floats one = splat<float>(1);
  const Floats bell = exp_of_negative(x * x * splat<float>(-0.5));
  const Floats t = one / hn::MulAdd(hn::Abs(x), splat<float>(0.3), one);
  const Floats tail = bell * t *
                      polynomial(t, 0.119623265, 0.120845499, 0.0993473152, 0.130415842,
                                 -0.0571662481, 0.210117226, -0.159377663, 0.0361947086);
  return {hn::IfThenElse(x < splat<float>(0), tail, one - tail),
          bell * splat<float>(inverse_root_two_pi)};
}

HWY_INLINE Gate<Doubles> normal_cdf(Doubles x) {
  return {each_lane(x, [](double v) { return std::erfc(-v / std::numbers::sqrt2) / 2; }),
          exp(x * x * splat<double>(-0.5)) * splat<double>(inverse_root_two_pi)};
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
