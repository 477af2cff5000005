#include <cmath>
#include <utility>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/formula.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A Source gives one input's vectors in a part of a run. A broadcast input is read from a single
/// vector, and one with gaps from a copy.
template <class T>
struct Source {
  static constexpr Dim longest = 256;

  HWY_INLINE Source(const T* from, Dim stride, Dim count, T* buffer)
      : data(stride == 1 ? from : buffer), step(stride == 0 ? 0 : 1) {
    if (stride == 0) store(hn::Set(Tag<T>{}, *from), buffer);
    if (stride == 0 || stride == 1) return;
    for (Dim i = 0; i < count; ++i) buffer[i] = from[i * stride];
  }

  HWY_INLINE Vec<T> read(auto at) const {
    at.index *= step;
    at.stream(data);
    return at.load(data);
  }

  const T* data;
  Dim step;
};

/// Sets the contiguous `out` to f of the inputs that `Inputs` counts.
template <class T, std::size_t... Inputs, class F>
void map_inputs(std::index_sequence<Inputs...> /*inputs*/, std::span<const View> inputs,
                const View& out, F f) {
  constexpr std::size_t arity = sizeof...(Inputs);
  for_each_run({&inputs[Inputs]..., &out}, [f](const Run& run) {
    alignas(64) std::array<std::array<T, Source<T>::longest>, arity> buffers;
    const bool has_gaps = ((run.stride[Inputs] != 0 && run.stride[Inputs] != 1) || ...);
    const Dim part = has_gaps ? Source<T>::longest : run.count;
    for (Dim begin = 0; begin < run.count; begin += part) {
      const Dim count = std::min(part, run.count - begin);
      const std::array<Source<T>, arity> sources{
          Source<T>(run.first<T>(Inputs) + begin * run.stride[Inputs], run.stride[Inputs], count,
                    buffers[Inputs].data())...};
      T* to = run.first<T>(arity) + begin;
      for_each_vector<T>(0, count, [=](auto at) {
        at.stream(to);
        at.store(f(sources[Inputs].read(at)...), to);
      });
    }
  });
}

template <class T, std::size_t Arity, class F>
void map(std::span<const View> inputs, const View& out, F f) {
  map_inputs<T>(std::make_index_sequence<Arity>{}, inputs, out, f);
}

/// NaN stays.
template <class V>
HWY_INLINE V held_within(V x, V bound) {
  return hn::IfThenElse(hn::Abs(x) > bound, hn::CopySign(bound, x), x);
}

template <class T>
void formula_as(Formula f, std::span<const View> in, const View& out) {
  using V = Vec<T>;
  // Highway's own rounding goes through 32-bit integers where the CPU has no instruction for it.
  constexpr bool is_native = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
  switch (f) {
    case Formula::floor:
      return map<T, 1>(in, out, [](V x) {
        return is_native ? hn::Floor(x) : each_lane(x, [](T v) { return std::floor(v); });
      });
    case Formula::ceil:
      return map<T, 1>(in, out, [](V x) {
        return is_native ? hn::Ceil(x) : each_lane(x, [](T v) { return std::ceil(v); });
      });
    case Formula::round:
      return map<T, 1>(in, out, [](V x) {
        return is_native ? hn::Round(x) : each_lane(x, [](T v) { return std::nearbyint(v); });
      });
    case Formula::trunc:
      return map<T, 1>(in, out, [](V x) {
        return is_native ? hn::Trunc(x) : each_lane(x, [](T v) { return std::trunc(v); });
      });
    case Formula::lerp:
      return map<T, 3>(in, out, [](V a, V b, V w) { return a * (splat<T>(1) - w) + b * w; });
    case Formula::huber:
      return map<T, 3>(in, out, [](V x, V target, V delta) {
        const V slope = held_within(x - target, delta);
        return slope * (x - target - slope * splat<T>(0.5));
      });
    case Formula::huber_slope:
      return map<T, 4>(in, out, [](V x, V target, V delta, V factor) {
        return held_within(x - target, delta) * factor;
      });
    case Formula::affine:
      return map<T, 4>(in, out, [](V x, V centre, V scale, V shift) {
        return hn::MulAdd(x - centre, scale, shift);
      });
    case Formula::affine_sum:
      return map<T, 6>(in, out, [](V x, V centre, V scale, V shift, V other, V factor) {
        return hn::MulAdd(other, factor, hn::MulAdd(x - centre, scale, shift));
      });
  }
}

void formula(Formula f, std::span<const View> inputs, const View& out) {
  with_floating_type(out.dtype, [&]<class T>(T) { formula_as<T>(f, inputs, out); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(formula);

void formula(Formula f, std::span<const View> inputs, const View& out) {
  HWY_DYNAMIC_DISPATCH(formula)(f, inputs, out);
}

}  // namespace reel::detail::host
#endif
