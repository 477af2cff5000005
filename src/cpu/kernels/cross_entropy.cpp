#include <limits>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

template <class T>
T row_loss(const T* logits, Dim classes, Dim target, double smoothing, T* statistics) {
  const Vec<T> lowest = splat<T>(-std::numeric_limits<T>::infinity());
  Vec<T> top = lowest;
  for_each_vector<T>(0, classes, [&](auto at) {
    at.stream(logits);
    top = hn::Max(top, at.or_else(at.load(logits), lowest));
  });
  top = hn::MaxOfLanes(Tag<T>{}, top);
  const double total =
      sum_over<T>(classes, [=](auto at) { return exp_of_negative(at.load(logits) - top); });
  statistics[0] = hn::GetLane(top);
  statistics[1] = static_cast<T>(total);

  double behind = double{statistics[0]} - logits[target];
  if (smoothing > 0) {
    const double all_behind = sum_over<T>(classes, [=](auto at) { return top - at.load(logits); });
    behind = (1 - smoothing) * behind + smoothing * all_behind / static_cast<double>(classes);
  }
  return static_cast<T>(std::log(total) + behind);
}

/// Writes gradient * (softmax - the smoothed target). `out` may be `logits`.
template <class T>
void row_gradient(const T* logits, Dim classes, Dim target, double smoothing, const T* statistics,
                  double gradient, T* out) {
  const Vec<T> top = splat<T>(statistics[0]);
  const Vec<T> factor = splat<T>(gradient / statistics[1]);
  const Vec<T> spread = splat<T>(gradient * smoothing / static_cast<double>(classes));
  for_each_vector<T>(0, classes, [=](auto at) {
    at.stream(logits);
    at.store(hn::MulSub(exp_of_negative(at.load(logits) - top), factor, spread), out);
  });
  out[target] -= static_cast<T>(gradient * (1 - smoothing));
}

/// Calls body(row, logits, target, statistics), where an ignored target is -1.
template <class Body>
void for_each_row(const CrossEntropyCall& call, const Body& body) {
  with_floating_type(call.logits.dtype, [&]<class T>(T) {
    parallel_blocks(
        call.logits.shape[0], rows_per_task(call.logits.shape[1]), [&](Dim begin, Dim end) {
          const FlushSubnormals flush;
          for (Dim row = begin; row < end; ++row) {
            const Dim target = call.targets.as<Dim>()[row];
            body(row, call.logits.as<const T>() + row * call.logits.strides[0],
                 target == call.ignore_index ? -1 : target, call.statistics.as<T>() + 2 * row);
          }
        });
  });
}

void cross_entropy(const CrossEntropyCall& call, const View& losses) {
  const Dim classes = call.logits.shape[1];
  for_each_row(call, [&]<class T>(Dim row, const T* logits, Dim target, T* statistics) {
    losses.as<T>()[row] =
        target < 0 ? 0 : row_loss(logits, classes, target, call.label_smoothing, statistics);
  });
}

void cross_entropy_backward(const CrossEntropyCall& call, const View& gradient,
                            const View& dlogits) {
  const Dim classes = call.logits.shape[1];
  for_each_row(call, [&]<class T>(Dim row, const T* logits, Dim target, T* statistics) {
    T* out = dlogits.as<T>() + row * dlogits.strides[0];
    if (target < 0) return void(std::fill_n(out, classes, 0));
    row_gradient(logits, classes, target, call.label_smoothing, statistics,
                 gradient.as<T>()[row * gradient.strides[0]], out);
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(cross_entropy);
HWY_EXPORT(cross_entropy_backward);

void cross_entropy(const CrossEntropyCall& call, const View& losses) {
  HWY_DYNAMIC_DISPATCH(cross_entropy)(call, losses);
}
void cross_entropy_backward(const CrossEntropyCall& call, const View& gradient,
                            const View& dlogits) {
  HWY_DYNAMIC_DISPATCH(cross_entropy_backward)(call, gradient, dlogits);
}

}  // namespace reel::detail::host
#endif
