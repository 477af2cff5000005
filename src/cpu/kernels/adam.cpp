#include <limits>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/adam.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A moment that decays with no gradient would otherwise stay subnormal, and slow, for ever.
template <class V>
HWY_INLINE V normal_or_zero(V x) {
  return hn::IfThenZeroElse(hn::Abs(x) < splat<Lane<V>>(std::numeric_limits<Lane<V>>::min()), x);
}

template <class T>
void update(const AdamCall& call, Dim begin, Dim end) {
  T* parameters = call.parameter.as<T>();
  const T* gradients = call.gradient.as<T>();
  T* means = call.mean.as<T>();
  T* mean_squares = call.mean_square.as<T>();
  const Vec<T> scale = splat<T>(call.scale.present ? *call.scale.as<double>() : 1);
  const Vec<T> decay = splat<T>(call.coupled_decay);
  const Vec<T> shrink = splat<T>(call.shrink);
  const Vec<T> keep1 = splat<T>(call.beta1);
  const Vec<T> take1 = splat<T>(1 - call.beta1);
  const Vec<T> keep2 = splat<T>(call.beta2);
  const Vec<T> take2 = splat<T>(1 - call.beta2);
  const Vec<T> correction = splat<T>(call.correction);
  const Vec<T> eps = splat<T>(call.eps);
  const Vec<T> step_size = splat<T>(call.step_size);
  for_each_vector<T>(begin, end, [&](auto at) {
    at.stream(parameters, gradients, means, mean_squares);
    const Vec<T> p = at.load(parameters);
    const Vec<T> g = hn::MulAdd(p, decay, at.load(gradients) * scale);
    const Vec<T> m = normal_or_zero(hn::MulAdd(at.load(means), keep1, g * take1));
    const Vec<T> v = normal_or_zero(hn::MulAdd(at.load(mean_squares), keep2, g * take2 * g));
    at.store(m, means);
    at.store(v, mean_squares);
    at.store(hn::NegMulAdd(step_size, m / hn::MulAdd(hn::Sqrt(v), correction, eps), p * shrink),
             parameters);
  });
}

void adam(const AdamCall& call) {
  parallel_blocks(call.parameter.shape.numel(), grain, [&](Dim begin, Dim end) {
    const FlushSubnormals flush;
    with_floating_type(call.parameter.dtype, [&]<class T>(T) { update<T>(call, begin, end); });
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(adam);

void adam(std::span<const AdamCall> calls) {
  for (const AdamCall& call : calls) HWY_DYNAMIC_DISPATCH(adam)(call);
}

}  // namespace reel::detail::host
#endif
