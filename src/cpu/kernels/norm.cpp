#include <cmath>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A Row measures its statistics as it is made. Backward measures them again: the row has to be
/// read anyway.
template <class T>
struct Row {
  Row(const NormCall& call, Dim index) : x(call.x.as<T>() + index * call.x.strides[0]) {
    const Dim width = call.x.shape[1];
    const auto count = static_cast<double>(width);
    if (call.centered) {
      // Measured from the first element, the mean keeps its low digits however large it is.
      origin = splat<T>(x[0]);
      mean = splat<T>(sum_over<T>(width, [&](auto at) { return at.load(x) - origin; }) / count);
    }
    const double squares = sum_over<T>(width, [&](auto at) { return centered(at) * centered(at); });
    inverse_deviation = splat<T>(1 / std::sqrt(squares / count + call.eps));
  }

  HWY_INLINE Vec<T> centered(auto at) const { return at.load(x) - origin - mean; }
  HWY_INLINE Vec<T> normalized(auto at) const { return centered(at) * inverse_deviation; }

  const T* x;
  Vec<T> origin = splat<T>(0);
  Vec<T> mean = splat<T>(0);
  Vec<T> inverse_deviation;
};

template <class T>
void norm_as(const NormCall& call, const View& out) {
  const Dim width = call.x.shape[1];
  const T* weight = call.weight.as<T>();
  const T* bias = call.bias.as<T>();
  parallel_blocks(call.x.shape[0], rows_per_task(width), [&](Dim begin, Dim end) {
    for (Dim index = begin; index < end; ++index) {
      T* to = out.as<T>() + index * out.strides[0];
      for_each_vector<T>(0, width, [=, row = Row<T>(call, index)](auto at) {
        at.stream(row.x, to);
        Vec<T> y = row.normalized(at);
        if (weight != nullptr) y *= at.load(weight);
        if (bias != nullptr) y += at.load(bias);
        at.store(y, to);
      });
    }
  });
}

/// With n the normalised row and h = gradient * weight,
/// dx = (h - mean(h) - n * mean(h * n)) / deviation. RMSNorm has no mean(h).
/// The row's terms of the weight's and the bias's gradient are added to `sums` [2, width].
template <class T>
void row_backward(const NormCall& call, const Row<T> row, const T* gradient, T* dx, bool accumulate,
                  T* sums) {
  const Dim width = call.x.shape[1];
  const auto count = static_cast<double>(width);
  const auto weighted = [gradient, weight = call.weight.as<T>()](auto at) {
    return weight != nullptr ? at.load(gradient) * at.load(weight) : at.load(gradient);
  };
  const Vec<T> along = splat<T>(sum_over<T>(width,
                                            [=](auto at) {
                                              at.stream(row.x, gradient);
                                              const Vec<T> g = at.load(gradient);
                                              const Vec<T> n = row.normalized(at);
                                              at.store(hn::MulAdd(g, n, at.load(sums)), sums);
                                              at.store(g + at.load(sums + width), sums + width);
                                              return weighted(at) * n;
                                            }) /
                                count);
  if (dx == nullptr) return;
  const Vec<T> level = splat<T>(call.centered ? sum_over<T>(width, weighted) / count : 0);
  for_each_vector<T>(0, width, [=](auto at) {
    at.stream(dx);
    const Vec<T> own =
        hn::NegMulAdd(row.normalized(at), along, weighted(at) - level) * row.inverse_deviation;
    at.store(accumulate ? own + at.load(dx) : own, dx);
  });
}

template <class T>
void norm_backward_as(const NormCall& call, const View& gradient, const NormGradients& results) {
  const Dim rows = call.x.shape[0];
  const Dim width = call.x.shape[1];
  const Dim block = std::max<Dim>(rows_per_task(width), 32);
  const Dim blocks = ceil_div(rows, block);
  const Scratch<T> partials(blocks * 2 * width);
  parallel_blocks(rows, block, [&](Dim begin, Dim end) {
    T* sums = partials.data() + begin / block * 2 * width;
    std::fill_n(sums, 2 * width, 0);
    for (Dim index = begin; index < end; ++index) {
      T* dx = results.x.present ? results.x.as<T>() + index * results.x.strides[0] : nullptr;
      row_backward(call, Row<T>(call, index), gradient.as<T>() + index * gradient.strides[0], dx,
                   results.accumulate, sums);
    }
  });
  const auto add_up = [&](T* first, const View& out) {
    if (!out.present) return;
    host::reduce(
        Reduce::sum,
        {reinterpret_cast<std::byte*>(first), out.dtype, {1, blocks, width}, {0, 2 * width, 1}},
        out);
  };
  add_up(partials.data(), results.weight);
  add_up(partials.data() + width, results.bias);
}

void norm(const NormCall& call, const View& out) {
  with_floating_type(out.dtype, [&]<class T>(T) { norm_as<T>(call, out); });
}

void norm_backward(const NormCall& call, const View& gradient, const NormGradients& results) {
  with_floating_type(gradient.dtype,
                     [&]<class T>(T) { norm_backward_as<T>(call, gradient, results); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(norm);
HWY_EXPORT(norm_backward);

void norm(const NormCall& call, const View& out) { HWY_DYNAMIC_DISPATCH(norm)(call, out); }
void norm_backward(const NormCall& call, const View& gradient, const NormGradients& results) {
  HWY_DYNAMIC_DISPATCH(norm_backward)(call, gradient, results);
}

}  // namespace reel::detail::host
#endif
