#include "reel/ops/reductions.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "ops/moments.hpp"
#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

constexpr ReduceOptions keep{.keep_dims = true};

/// The shapes of one reduction.
struct Plan {
  Plan(const Tensor& x, const Axes& named, ReduceOptions options)
      : axes(named.empty() ? all_axes(x.rank()) : resolve_axes(named, x.shape())), kept(x.shape()) {
    for (Dim axis = 0; axis < x.rank(); ++axis) {
      if (reduces(axis)) count *= std::exchange(kept[axis], 1);
      if (!reduces(axis) || options.keep_dims) result.push_back(kept[axis]);
    }
  }

  bool reduces(Dim axis) const { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }

  Axes axes;
  /// With size 1 along the axes.
  Shape kept;
  Shape result;
  /// The elements behind each of the result's.
  Dim count = 1;
};

/// Reduces each run of neighbouring axes in one call.
Tensor compute(Reduce op, const Tensor& x, const Plan& plan) {
  const DType dtype = op == Reduce::sum && x.dtype() == DType::boolean ? DType::i64 : x.dtype();
  Tensor y = plan.axes.empty() ? untracked_copy(x, dtype) : x;
  for (Dim end = x.rank(); end > 0; --end) {
    if (!plan.reduces(end - 1)) continue;
    Dim begin = end - 1;
    while (begin > 0 && plan.reduces(begin - 1)) --begin;
    const Shape outer = y.shape().first(begin);
    const Shape inner = y.shape().from(end);
    const Dim length = y.shape().first(end).from(begin).numel();
    const Tensor source = untracked_reshape(y, {outer.numel(), length, inner.numel()});
    y = allocate(join(outer, inner), {dtype, x.device()});
    backend(y).reduce(op, view(source), view(y));
    end = begin + 1;
  }
  return untracked_reshape(y, plan.result);
}

Tensor extreme(const Frame& frame, Reduce op, const Tensor& x, const Plan& plan) {
  require(plan.count > 0, "shape {} has no elements to choose from along axes {}", x.shape(),
          plan.axes);
  return record(frame, compute(op, x, plan), {.inputs = {x}, .saved = {x}, .save_output = true},
                [axes = plan.axes, kept = plan.kept](Backward& b) {
                  const Tensor chosen = b.saved(0) == reshape(b.output(), kept);
                  const Tensor ties = cast(sum(chosen, axes, keep), b.grad().dtype());
                  b.set(0, where(chosen, reshape(b.grad(), kept) / ties, 0));
                });
}

/// Multiplies one half of the axis by the other until one element is left. Nothing is divided, so
/// zeros need no care, forward or backward.
Tensor product_along(Tensor x, Dim axis) {
  Tensor odd_ones;
  while (x.size(axis) > 1) {
    const Dim half = x.size(axis) / 2;
    const std::vector<Tensor> parts = split(x, axis, {half, half, x.size(axis) % 2});
    if (parts[2].size(axis) > 0) odd_ones = odd_ones.defined() ? odd_ones * parts[2] : parts[2];
    x = parts[0] * parts[1];
  }
  return odd_ones.defined() ? x * odd_ones : x;
}

/// x to a power, with a gradient of 0 at 0.
Tensor safe_power(const Tensor& x, double exponent) {
  const Tensor is_zero = x == 0;
  return where(is_zero, 0, pow(where(is_zero, 1, x), exponent));
}

Tensor euclidean_length(const Frame& frame, const Tensor& x, const Plan& plan) {
  const Tensor length = cast(sqrt(moments(x, plan.axes).second), x.dtype());
  return record(frame, untracked_reshape(length, plan.result),
                {.inputs = {x}, .saved = {x}, .save_output = true},
                [kept = plan.kept](Backward& b) {
                  const Tensor divisor = where(b.output() == 0, 1, b.output());
                  b.set(0, b.saved(0) * reshape(b.grad() / divisor, kept));
                });
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("sum", where);
  const Plan plan(x, axes, options);
  return record(frame, compute(Reduce::sum, x, plan), {.inputs = {x}},
                [kept = plan.kept](Backward& b) {
                  b.set(0, expand(reshape(b.grad(), kept), b.input_shape(0)));
                });
}

Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("mean", where);
  require_floating(x);
  return sum(x, axes, options) / Plan(x, axes, options).count;
}

Tensor prod(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("prod", where);
  if (x.dtype() == DType::boolean) return prod(cast(x, DType::i64), axes, options);
  const Plan plan(x, axes, options);
  if (plan.count == 0) return sum(x, axes, options) + 1;
  if (plan.count == 1) return sum(x, axes, options);
  Tensor y = x;
  for (Dim axis = 0; axis < x.rank(); ++axis) {
    if (plan.reduces(axis)) y = product_along(y, axis);
  }
  return reshape(y, plan.result);
}

Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("max", where);
  return extreme(frame, Reduce::max, x, Plan(x, axes, options));
}

Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("min", where);
  return extreme(frame, Reduce::min, x, Plan(x, axes, options));
}

Tensor logsumexp(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("logsumexp", where);
  require_floating(x);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Plan plan(x, axes, options);
  if (plan.count == 0) return sum(x, axes, options) + -infinity;
  const Tensor largest = max(detach(x), axes, keep);
  const Tensor shift = reel::where(is_finite(largest), largest, 0);
  const Tensor has_mass = largest != -infinity;
  const Tensor total = reel::where(has_mass, sum(exp(x - shift), axes, keep), 1);
  return reshape(reel::where(has_mass, log(total) + shift, -infinity), plan.result);
}

Tensor any(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("any", where);
  require_dtype(x, DType::boolean, "the input");
  return Plan(x, axes, options).count == 0 ? sum(x, axes, options) > 0 : max(x, axes, options);
}

Tensor all(const Tensor& x, const Axes& axes, ReduceOptions options, Where where) {
  const Frame frame("all", where);
  require_dtype(x, DType::boolean, "the input");
  return ~any(~x, axes, options);
}

Tensor var(const Tensor& x, const Axes& axes, VarOptions options, Where where) {
  const Frame frame("var", where);
  const Tensor centered = x - mean(x, axes, keep);
  const double count = static_cast<double>(Plan(x, axes, keep).count);
  return sum(square(centered), axes, {options.keep_dims}) /
         std::max(count - options.correction, 0.0);
}

Tensor stddev(const Tensor& x, const Axes& axes, VarOptions options, Where where) {
  const Frame frame("stddev", where);
  const Tensor variance = var(x, axes, options);
  const Tensor is_zero = variance == 0;
  return reel::where(is_zero, 0, sqrt(reel::where(is_zero, 1, variance)));
}

Tensor vector_norm(const Tensor& x, const Axes& axes, VectorNormOptions options, Where where) {
  const Frame frame("vector_norm", where);
  require_floating(x);
  const double order = options.order;
  require(order > 0, "the order must be above 0, not {}", order);
  const ReduceOptions shape{options.keep_dims};
  if (order == 2) return euclidean_length(frame, x, Plan(x, axes, shape));
  if (order == 1) return sum(abs(x), axes, shape);
  if (order == std::numeric_limits<double>::infinity()) return max(abs(x), axes, shape);
  return safe_power(sum(safe_power(abs(x), order), axes, shape), 1 / order);
}

Tensor cumsum(const Tensor& x, Dim axis, Where where) {
  const Frame frame("cumsum", where);
  if (x.dtype() == DType::boolean) return cumsum(cast(x, DType::i64), axis);
  const Tensor source = untracked_reshape(x, around_axis(x.shape(), resolve_axis(axis, x.shape())));
  Tensor y = allocate_like(x);
  backend(y).cumsum(view(source), view(y));
  return record(frame, std::move(y), {.inputs = {x}},
                [axis](Backward& b) { b.set(0, flip(cumsum(flip(b.grad(), axis), axis), axis)); });
}

}  // namespace reel
