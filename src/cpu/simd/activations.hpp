// The activations and their derivatives, on vectors. Highway includes this once for each target.
#if defined(REEL_CPU_SIMD_ACTIVATIONS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_ACTIVATIONS_HPP
#undef REEL_CPU_SIMD_ACTIVATIONS_HPP
#else
#define REEL_CPU_SIMD_ACTIVATIONS_HPP
#endif

#include "core/fused_kernels.hpp"
#include "cpu/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// f(x), and gradient * f'(x). Whichever a caller leaves unused is not computed.
template <class V>
struct Activated {
  V value, gradient;
};

/// GELU's approximate gate is (1 + tanh(u)) / 2, which is sigmoid(2u).
template <class V>
HWY_INLINE Gate<V> tanh_gate(V x) {
  using T = Lane<V>;
  constexpr double linear = 4 * inverse_root_two_pi;
  constexpr double cubic = 0.044715 * linear;
  // Far out the gate is flat, and the square must not reach infinity.
  const V square = hn::Min(x * x, splat<T>(1e4));
  const Gate<V> gate = sigmoid(x * hn::MulAdd(square, splat<T>(cubic), splat<T>(linear)));
  return {gate.value, gate.slope * hn::MulAdd(square, splat<T>(3 * cubic), splat<T>(linear))};
}

template <class V>
HWY_INLINE V where_positive(V x, V value) {
  return hn::IfThenZeroElse(x <= splat<Lane<V>>(0), value);
}

/// The activation is x * gate(x).
template <class V>
HWY_INLINE Activated<V> times_gate(V x, V gradient, Gate<V> gate) {
  return {x * gate.value, gradient * hn::MulAdd(x, gate.slope, gate.value)};
}

template <Nonlinearity F, class V>
HWY_INLINE Activated<V> activated(V x, V gradient) {
  using T = Lane<V>;
  if constexpr (F == Nonlinearity::relu) {
    return {where_positive(x, x), where_positive(x, gradient)};
  } else if constexpr (F == Nonlinearity::relu_squared) {
    return {where_positive(x, x * x), where_positive(x, (x + x) * gradient)};
  } else if constexpr (F == Nonlinearity::gelu) {
    return times_gate(x, gradient, normal_cdf(x));
  } else if constexpr (F == Nonlinearity::gelu_tanh) {
    return times_gate(x, gradient, tanh_gate(x));
  } else if constexpr (F == Nonlinearity::silu) {
    return times_gate(x, gradient, sigmoid(x));
  } else {
    static_assert(F == Nonlinearity::softplus);
    return {
        each_lane(x, [](T v) { return std::max<T>(v, 0) + std::log1p(std::exp(-std::abs(v))); }),
        gradient * sigmoid(x).value};
  }
}

/// Calls body.operator()<F>() for the F that is `f`.
HWY_INLINE void with_nonlinearity(Nonlinearity f, auto body) {
  using enum Nonlinearity;
  switch (f) {
    case relu: return body.template operator()<relu>();
    case relu_squared: return body.template operator()<relu_squared>();
    case gelu: return body.template operator()<gelu>();
    case gelu_tanh: return body.template operator()<gelu_tanh>();
    case silu: return body.template operator()<silu>();
    case softplus: return body.template operator()<softplus>();
  }
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
