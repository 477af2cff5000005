#include "ops/moments.hpp"

#include <algorithm>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"

namespace reel::detail {
namespace {

/// Unlike `sum`, this takes no axes to mean none.
Tensor summed_over(const Tensor& x, const Axes& axes) {
  return axes.empty() ? x : sum(x, axes, {.keep_dims = true});
}

/// The kernel sums over the last run of neighbouring axes, and leaves the others to `sum`. The
/// results are not defined if it declines.
Moments fused_moments(FusedKernels& kernels, const Tensor& x, const Axes& axes,
                      const Tensor& centre, const Tensor& factor) {
  const auto is_summed = [&](Dim axis) { return std::ranges::count(axes, axis) > 0; };
  Dim end = x.rank();
  while (end > 0 && (!is_summed(end - 1) || x.size(end - 1) == 1)) --end;
  Dim begin = end;
  Shape kept = x.shape();
  while (begin > 0 && (is_summed(begin - 1) || x.size(begin - 1) == 1)) kept[--begin] = 1;

  const Shape shape{x.shape().first(begin).numel(), x.shape().first(end).from(begin).numel(),
                    x.shape().from(end).numel()};
  const Tensor values = untracked_reshape(untracked_contiguous(x), shape);
  const Tensor centres = untracked_contiguous(broadcast(centre, kept));
  const Tensor factors = untracked_contiguous(factor);
  const Tensor sums = allocate({2, shape[0], shape[2]}, {DType::f64, x.device()});
  if (!kernels.moments(view(values), view(centres), view(factors), view(sums))) return {};

  Axes others;
  for (const Dim axis : axes) {
    if (kept[axis] != 1) others.push_back(axis);
  }
  const auto part = [&](Dim index) {
    return summed_over(untracked_reshape(untracked_slice(sums, 0, index, 1), kept), others);
  };
  return {part(0), part(1)};
}

}  // namespace

Moments moments(const Tensor& x, const Axes& axes, const Tensor& centre, const Tensor& factor) {
  // The op that calls this is checked as a whole.
  const ModeGuard unchecked(modes().anomalies, false);
  const Tensor origin = centre.defined() ? alias(centre) : zeros({}, x.options());
  if (FusedKernels* kernels = fused(x); kernels != nullptr && x.numel() > 0) {
    Moments sums = fused_moments(*kernels, x, axes, origin, factor);
    if (sums.first.defined()) return sums;
  }
  const Tensor centered = cast(alias(x), DType::f64) - cast(origin, DType::f64);
  const Tensor f = factor.defined() ? cast(alias(factor), DType::f64) : centered;
  return {summed_over(f, axes), summed_over(f * where(f == 0, 0, centered), axes)};
}

}  // namespace reel::detail
