#include <vector>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/depthwise_plan.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// So many sums go on together, to hide the latency of a multiply-add.
constexpr int together = 4;

/// A Plane starts as zeros, and has room for a loop to run past its end.
template <class T>
struct Plane : Scratch<T> {
  explicit Plane(Dim size) : Scratch<T>(size + together * lanes<T>) {
    std::fill_n(this->data(), size + together * lanes<T>, 0);
  }
};

template <class T>
HWY_INLINE void copy_spaced(const T* from, Dim from_step, T* to, Dim to_step, Dim count) {
  if (from_step == 1 && to_step == 1) {
    return for_each_vector<T>(0, count, [=](auto at) { at.store(at.load(from), to); });
  }
  for (Dim i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
}

template <class T>
void pad_plane(std::span<const DepthwisePlan::Segment> segments, Dim stride, const T* plain,
               T* padded) {
  for (const auto& s : segments)
    copy_spaced(plain + s.plain, stride, padded + s.padded, 1, s.count);
}

template <class T>
void crop_plane(std::span<const DepthwisePlan::Segment> segments, Dim stride, const T* padded,
                T* plain) {
  for (const auto& s : segments)
    copy_spaced(padded + s.padded, 1, plain + s.plain, stride, s.count);
}

/// A Tap names a weight of the filter, and the offset of what that multiplies.
struct Tap {
  Dim weight, offset;
};

/// y[i] = bias + the sum over the taps of filter[weight] * x[offset + i].
template <class T>
void correlate(const T* x, std::span<const Tap> taps, const T* filter, T bias, T* y, Dim count) {
  for (Dim i = 0; i < count; i += together * lanes<T>) {
    Vec<T> sums[together];
    for (Vec<T>& sum : sums) sum = hn::Set(Tag<T>{}, bias);
    for (const Tap& tap : taps) {
      const Vec<T> weight = hn::Set(Tag<T>{}, filter[tap.weight]);
      for (int k = 0; k < together; ++k) {
        sums[k] = hn::MulAdd(weight, load(x + tap.offset + i + k * lanes<T>), sums[k]);
      }
    }
    for (int k = 0; k < together; ++k) store(sums[k], y + i + k * lanes<T>);
  }
}

/// The gradient has zeros after its `count` elements.
template <class T>
T dot(const T* gradient, const T* x, Dim count) {
  Vec<T> sums[together];
  for (Vec<T>& sum : sums) sum = splat<T>(0);
  for (Dim i = 0; i < count; i += together * lanes<T>) {
    for (int k = 0; k < together; ++k) {
      sums[k] = hn::MulAdd(load(gradient + i + k * lanes<T>), load(x + i + k * lanes<T>), sums[k]);
    }
  }
  for (int k = 1; k < together; ++k) sums[0] += sums[k];
  return hn::GetLane(hn::SumOfLanes(Tag<T>{}, sums[0]));
}

/// A task has enough planes to repay the zeroing of its own.
Dim planes_per_task(const DepthwiseCall& call, const DepthwisePlan& plan) {
  return std::max(rows_per_task(plan.padded_size), std::min<Dim>(call.x.shape[0] / 64, 16));
}

template <class T>
void forward(const DepthwiseCall& call, const DepthwisePlan& plan) {
  const Dim channels = call.filters.shape[0];
  std::vector<Tap> taps;
  taps.reserve(plan.offsets.size());
  for (const Dim offset : plan.offsets) taps.push_back({std::ssize(taps), offset});
  parallel_blocks(call.x.shape[0], planes_per_task(call, plan), [&](Dim begin, Dim end) {
    const Plane<T> x(plan.padded_size);
    const Plane<T> y(plan.span);
    for (Dim plane = begin; plane < end; ++plane) {
      const Dim channel = plane % channels;
      pad_plane<T>(plan.inputs, plan.stride, call.x.as<T>() + plane * call.x.strides[0], x.data());
      correlate<T>(x.data(), taps, call.filters.as<T>() + channel * std::ssize(taps),
                   call.bias.present ? call.bias.as<T>()[channel] : 0, y.data(), plan.span);
      crop_plane<T>(plan.outputs, 1, y.data(), call.y.as<T>() + plane * call.y.strides[0]);
    }
  });
}

template <class T>
void differentiate(const DepthwiseCall& call, const DepthwisePlan& plan) {
  const Dim channels = call.filters.shape[0];
  const Dim taps = std::ssize(plan.offsets);
  const Dim size = call.x.shape.from(1).numel();
  // Each phase of dx is the gradient correlated with that phase's taps, which now look back.
  std::vector<std::vector<Tap>> phases(plan.padded_size / plan.phase_size);
  Dim margin = 0;
  for (Dim tap = 0; tap < taps; ++tap) {
    const Dim shift = plan.offsets[tap] % plan.phase_size;
    phases[plan.offsets[tap] / plan.phase_size].push_back({tap, -shift});
    margin = std::max(margin, round_up(shift, lanes<T>));
  }
  parallel_blocks(call.x.shape[0], planes_per_task(call, plan), [&](Dim begin, Dim end) {
    const Plane<T> x(plan.padded_size);
    const Plane<T> dx(plan.padded_size);
    const Plane<T> with_margin(margin + plan.phase_size);
    T* gradient = with_margin.data() + margin;
    for (Dim plane = begin; plane < end; ++plane) {
      pad_plane<T>(plan.outputs, 1, call.y.as<T>() + plane * call.y.strides[0], gradient);
      if (call.sums.present) {
        pad_plane<T>(plan.inputs, plan.stride, call.x.as<T>() + plane * size, x.data());
        T* sums = call.sums.as<T>() + plane * (taps + 1);
        for (const Dim offset : plan.offsets) *sums++ = dot(gradient, x.data() + offset, plan.span);
        *sums = static_cast<T>(sum_over<T>(plan.span, [=](auto at) { return at.load(gradient); }));
      }
      if (!call.dx.present) continue;
      for (Dim phase = 0; phase < std::ssize(phases); ++phase) {
        correlate<T>(gradient, phases[phase], call.filters.as<T>() + plane % channels * taps, 0,
                     dx.data() + phase * plan.phase_size, plan.phase_size);
      }
      // With a stride, the last elements may lie beyond every window.
      if (phases.size() > 1) std::fill_n(call.dx.as<T>() + plane * size, size, 0);
      crop_plane<T>(plan.inputs, plan.stride, dx.data(), call.dx.as<T>() + plane * size);
    }
  });
}

void depthwise(const DepthwiseCall& call, const Window& window, bool backward) {
  const DepthwisePlan plan(call.x.shape.from(1), window);
  with_floating_type(call.x.dtype,
                     [&]<class T>(T) { (backward ? differentiate<T> : forward<T>)(call, plan); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(depthwise);

void depthwise(const DepthwiseCall& call, const Window& window, bool backward) {
  HWY_DYNAMIC_DISPATCH(depthwise)(call, window, backward);
}

}  // namespace reel::detail::host
#endif
