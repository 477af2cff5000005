#include <limits>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/descent.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/narrow.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Each operation is the composition's, in its order and unfused, so that the bits are too.
template <class T>
void descend_as(const DescentCall& call, Dim begin, Dim end) {
  const DescentRule rule = call.rule;
  T* parameters = call.parameter.as<T>();
  const T* gradients = call.gradient.as<T>();
  const T* directions = call.direction.as<T>();
  T* mean_squares = call.mean_square.as<T>();
  T* momenta = call.momentum.as<T>();
  [[maybe_unused]] auto* rounded = call.rounded.as<Bf16>();
  const Vec<T> scale = splat<T>(call.scale.present ? *call.scale.as<double>() : 1);
  const Vec<T> decay = splat<T>(rule.weight_decay);
  const Vec<T> square_keep = splat<T>(rule.mean_square.keep);
  const Vec<T> square_take = splat<T>(rule.mean_square.take);
  const Vec<T> eps = splat<T>(rule.eps);
  const Vec<T> keep = splat<T>(rule.momentum.keep);
  const Vec<T> take = splat<T>(rule.momentum.take);
  const Vec<T> shrink = splat<T>(rule.shrink);
  const Vec<T> rate = splat<T>(rule.rate);
  const auto normal_or_zero = [](Vec<T> x) {
    return hn::IfThenZeroElse(hn::Abs(x) < splat<T>(std::numeric_limits<T>::min()), x);
  };
  for_each_vector<T>(begin, end, [&](auto at) {
    at.stream(parameters, gradients);
    const Vec<T> p = at.load(parameters);
    Vec<T> g = at.load(gradients) * scale;
    if (rule.weight_decay != 0) g = g + decay * p;
    if (mean_squares != nullptr) {
      const Vec<T> v = normal_or_zero(square_keep * at.load(mean_squares) + square_take * g * g);
      at.store(v, mean_squares);
      g = g / (hn::Sqrt(v) + eps);
    }
    if (momenta != nullptr) {
      const Vec<T> fresh = take * g;
      const Vec<T> m = normal_or_zero(keep * at.load(momenta) + fresh);
      at.store(m, momenta);
      g = rule.nesterov ? fresh + keep * m : m;
    }
    if (directions != nullptr) g = at.load(directions);
    const Vec<T> next = shrink * p - rate * g;
    at.store(next, parameters);
    if constexpr (std::is_same_v<T, float>) {
      if (rounded != nullptr) store_rounded(at, next, rounded);
    }
  });
}

void descend(const DescentCall& call) {
  parallel_blocks(call.parameter.shape.numel(), grain, [&](Dim begin, Dim end) {
    with_floating_type(call.parameter.dtype, [&]<class T>(T) { descend_as<T>(call, begin, end); });
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(descend);

void descend(const DescentCall& call) { HWY_DYNAMIC_DISPATCH(descend)(call); }

}  // namespace reel::detail::host
#endif
