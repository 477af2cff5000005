#include <functional>
#include <limits>
#include <numeric>
#include <vector>

#include "cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/top_k_filter.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

// This filter narrows a long line down to little more than its k largest elements, so that few need
// sorting.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Returns a value that at least k elements reach: the k-th largest of the maxima of interleaved
/// groups.
template <class T>
T threshold_for(const T* line, Dim length, Dim k, Dim groups) {
  std::vector<T> maxima(groups, -std::numeric_limits<T>::infinity());
  T* best = maxima.data();
  for (const T* round = line; round + groups <= line + length; round += groups) {
    for (Dim at = 0; at < groups; at += lanes<T>) {
      prefetch_ahead(round + at);
      // Max would pass a NaN on.
      const Vec<T> values = load(round + at);
      store(hn::IfThenElse(values > load(best + at), values, load(best + at)), best + at);
    }
  }
  std::nth_element(best, best + k - 1, best + groups, std::greater<T>());
  return best[k - 1];
}

/// The threshold for k = 1, which is the largest number in the line's whole vectors.
template <class T>
T largest_in(const T* line, Dim length) {
  Vec<T> best = splat<T>(-std::numeric_limits<double>::infinity());
  for (Dim at = 0; at + lanes<T> <= length; at += lanes<T>) {
    prefetch_ahead(line + at);
    best = hn::IfThenElse(load(line + at) > best, load(line + at), best);
  }
  return hn::GetLane(hn::MaxOfLanes(Tag<T>{}, best));
}

template <class T>
Dim candidates_in(const T* line, Dim length, Dim k, Dim* places) {
  const Dim groups = round_up(2 * k, 4 * lanes<T>);
  if (k > 1 && length < 2 * groups) {
    std::iota(places, places + length, 0);
    return length;
  }
  const T threshold = k == 1 ? largest_in(line, length) : threshold_for(line, length, k, groups);
  const Vec<T> thresholds = hn::Set(Tag<T>{}, threshold);
  Dim count = 0;
  for (Dim begin = 0; begin < length; begin += lanes<T>) {
    const Dim end = begin + lanes<T>;
    if (end <= length && hn::AllTrue(Tag<T>{}, load(line + begin) < thresholds)) continue;
    for (Dim at = begin; at < std::min(end, length); ++at) {
      places[count] = at;
      count += line[at] < threshold ? 0 : 1;
    }
  }
  return count;
}

Dim f32_candidates(const float* line, Dim length, Dim k, Dim* places) {
  return candidates_in(line, length, k, places);
}
Dim f64_candidates(const double* line, Dim length, Dim k, Dim* places) {
  return candidates_in(line, length, k, places);
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(f32_candidates);
HWY_EXPORT(f64_candidates);

Dim top_k_candidates(const float* line, Dim length, Dim k, Dim* places) {
  return HWY_DYNAMIC_DISPATCH(f32_candidates)(line, length, k, places);
}
Dim top_k_candidates(const double* line, Dim length, Dim k, Dim* places) {
  return HWY_DYNAMIC_DISPATCH(f64_candidates)(line, length, k, places);
}

}  // namespace reel::detail::host
#endif
