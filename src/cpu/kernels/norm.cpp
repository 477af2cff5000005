#include <cmath>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/narrow.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A row's statistics are one long chain of sums, which ends in a division and a root. This many
/// rows take each step together, so that the CPU can overlap their chains.
constexpr int rows_together = 4;

template <int Count>
HWY_INLINE void unrolled(auto body) {
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) body(i);
}

/// Asks for an element of the next rows, which may lie past the end of the array.
template <class T>
HWY_INLINE void prefetch_at(const T* row, Dim index) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(row) + index * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(*-no-int-to-ptr)
}

/// Calls body(index, count) for groups of rows, where `count` is an integral constant.
HWY_INLINE void for_each_row_group(Dim begin, Dim end, auto body) {
  for (; begin + rows_together <= end; begin += rows_together) {
    body(begin, std::integral_constant<int, rows_together>{});
  }
  for (; begin < end; ++begin) body(begin, std::integral_constant<int, 1>{});
}

/// Returns several means over a row, each added up as by `sum_over`. terms(at, add) calls add(i, v)
/// with the term of each.
template <class T, int Count>
HWY_INLINE std::array<double, Count> means_over(Dim width, auto terms) {
  constexpr Dim block = 128 * lanes<T>;
  std::array<double, Count> means{};
  for (Dim begin = 0; begin < width; begin += block) {
    Vec<T> sums[Count];
    unrolled<Count>([&](int i) { sums[i] = splat<T>(0); });
    for_each_vector<T>(begin, std::min(width, begin + block), [&](auto at) {
      terms(at, [&](int i, Vec<T> term) { sums[i] += at.or_else(term, splat<T>(0)); });
    });
    unrolled<Count>([&](int i) { means[i] += hn::GetLane(hn::SumOfLanes(Tag<T>{}, sums[i])); });
  }
  for (double& mean : means) mean /= static_cast<double>(width);
  return means;
}

/// NormRows measure their statistics as they are made. Backward measures them again: the rows have
/// to be read anyway.
template <class T, int Count>
struct NormRows {
  HWY_INLINE NormRows(const NormCall& call, Dim first)
      : x(call.x.as<T>() + first * call.x.strides[0]), stride(call.x.strides[0]) {
    const Dim width = call.x.shape[1];
    // Measured from the first element, the mean keeps its low digits however large it is.
    unrolled<Count>([&](int i) { origin[i] = splat<T>(call.centered ? *row(i) : 0); });
    std::array<double, Count> means{};
    if (call.centered) {
      means = means_over<T, Count>(width, [&](auto at, auto add) {
        unrolled<Count>([&](int i) { add(i, at.load(row(i)) - origin[i]); });
      });
    }
    unrolled<Count>([&](int i) { mean[i] = splat<T>(means[i]); });
    const auto squares = means_over<T, Count>(width, [&](auto at, auto add) {
      unrolled<Count>([&](int i) { add(i, centered(i, at) * centered(i, at)); });
    });
    unrolled<Count>([&](int i) { inverse[i] = splat<T>(1 / std::sqrt(squares[i] + call.eps)); });
  }

  HWY_INLINE const T* row(int i) const { return x + i * stride; }
  HWY_INLINE Vec<T> centered(int i, auto at) const { return at.load(row(i)) - origin[i] - mean[i]; }
  HWY_INLINE Vec<T> normalized(int i, auto at) const { return centered(i, at) * inverse[i]; }

  const T* x;
  Dim stride;
  /// `inverse` is that of the deviation.
  Vec<T> origin[Count], mean[Count], inverse[Count];
};

template <class T, int Count>
HWY_FLATTEN void normalize_rows(const NormCall& call, Dim first, const View& out) {
  const Dim width = call.x.shape[1];
  const T* weight = call.weight.as<T>();
  const T* bias = call.bias.as<T>();
  const NormRows<T, Count> rows(call, first);
  unrolled<Count>([&](int i) {
    T* to = out.as<T>() + (first + i) * out.strides[0];
    Bf16* rounded = call.rounded.present ? call.rounded.as<Bf16>() + (first + i) * width : nullptr;
    for_each_vector<T>(0, width, [=, &rows](auto at) {
      prefetch_at(rows.row(i), Count * rows.stride + at.index);
      at.stream(to);
      Vec<T> y = rows.normalized(i, at);
      if (weight != nullptr) y *= at.load(weight);
      if (bias != nullptr) y += at.load(bias);
      at.store(y, to);
      if constexpr (std::is_same_v<T, float>) {
        if (rounded != nullptr) store_rounded(at, y, rounded);
      }
    });
  });
}

template <class T>
void norm_as(const NormCall& call, const View& out) {
  const Dim block = round_up(rows_per_task(call.x.shape[1]), rows_together);
  parallel_blocks(call.x.shape[0], block, [&](Dim begin, Dim end) {
    for_each_row_group(begin, end, [&](Dim first, auto count) {
      normalize_rows<T, decltype(count)::value>(call, first, out);
    });
  });
}

/// With n the normalised row and h = gradient * weight,
/// dx = (h - mean(h) - n * mean(h * n)) / deviation. RMSNorm has no mean(h).
/// The rows' terms of the weight's and the bias's gradient are added to `sums` [2, width].
template <class T, int Count>
HWY_FLATTEN void rows_backward(const NormCall& call, Dim first, const View& gradient,
                               const NormGradients& results, T* sums) {
  const Dim width = call.x.shape[1];
  const Dim stride = gradient.strides[0];
  const T* gradients = gradient.as<T>() + first * stride;
  const auto weight_at = [weight = call.weight.as<T>()](auto at) {
    return weight != nullptr ? at.load(weight) : splat<T>(1);
  };
  const NormRows<T, Count> rows(call, first);
  const auto means = means_over<T, 2 * Count>(width, [&](auto at, auto add) {
    const Vec<T> weight = weight_at(at);
    Vec<T> dweight = at.load(sums);
    Vec<T> dbias = at.load(sums + width);
    unrolled<Count>([&](int i) {
      const Vec<T> g = at.load(gradients + i * stride);
      const Vec<T> n = rows.normalized(i, at);
      dweight = hn::MulAdd(g, n, dweight);
      dbias += g;
      add(i, g * weight * n);
      add(Count + i, g * weight);
    });
    at.store(dweight, sums);
    at.store(dbias, sums + width);
  });
  if (!results.x.present) return;
  unrolled<Count>([&](int i) {
    T* dx = results.x.as<T>() + (first + i) * results.x.strides[0];
    const T* g = gradients + i * stride;
    const Vec<T> along = splat<T>(means[i]);
    const Vec<T> level = splat<T>(call.centered ? means[Count + i] : 0);
    for_each_vector<T>(0, width, [=, &rows, accumulate = results.accumulate](auto at) {
      prefetch_at(rows.row(i), Count * rows.stride + at.index);
      prefetch_at(g, Count * stride + at.index);
      at.stream(dx);
      const Vec<T> h = at.load(g) * weight_at(at);
      const Vec<T> own = hn::NegMulAdd(rows.normalized(i, at), along, h - level) * rows.inverse[i];
      at.store(accumulate ? own + at.load(dx) : own, dx);
    });
  });
}

template <class T>
void norm_backward_as(const NormCall& call, const View& gradient, const NormGradients& results) {
  const Dim rows = call.x.shape[0];
  const Dim width = call.x.shape[1];
  // Each block has sums of its own, so there are no more blocks than 32 threads need.
  const Dim block =
      round_up(std::max(rows_per_task(width), std::min<Dim>(rows / 32, 32)), rows_together);
  const Dim blocks = ceil_div(rows, block);
  const Scratch<T> partials(blocks * 2 * width);
  parallel_blocks(rows, block, [&](Dim begin, Dim end) {
    T* sums = partials.data() + begin / block * 2 * width;
    std::fill_n(sums, 2 * width, 0);
    for_each_row_group(begin, end, [&](Dim first, auto count) {
      rows_backward<T, decltype(count)::value>(call, first, gradient, results, sums);
    });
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
