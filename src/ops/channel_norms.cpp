// Batch norm and group norm. Both see their input as [batch, groups, channels in a group, places].
#include <algorithm>
#include <cmath>

#include "autograd/checkpoint.hpp"
#include "ops/formulas.hpp"
#include "ops/moments.hpp"
#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/norms.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// What a mean and a variance are taken over. Running ones are constants.
enum class Population { group, batch, running };

struct ChannelNorm {
  Population population;
  double eps;

  Axes axes() const { return population == Population::group ? Axes{2, 3} : Axes{0, 2, 3}; }
  Dim count(const Tensor& x) const {
    return x.size(2) * x.size(3) * (population == Population::group ? 1 : x.size(0));
  }
};

/// Both are f64 constants that broadcast to the input. The variance is the biased one.
struct ChannelStatistics {
  Tensor mean, variance;
};

ChannelStatistics measured(const ChannelNorm& norm, const Tensor& x) {
  // Measured from one of the elements, the variance keeps its digits however large the mean is.
  Tensor origin = x;
  for (const Dim axis : norm.axes()) origin = untracked_slice(origin, axis, 0, 1);
  const Moments sums = moments(x, norm.axes(), origin);
  const Tensor offset = sums.first / norm.count(x);
  return {cast(origin, DType::f64) + offset,
          maximum(sums.second / norm.count(x) - square(offset), 0)};
}

Tensor composed_norm(const ChannelNorm& norm, Tensor x, const Tensor& weight, const Tensor& bias,
                     const ChannelStatistics& statistics) {
  const auto average = [&](const Tensor& of) { return mean(of, norm.axes(), {.keep_dims = true}); };
  x = x - cast(statistics.mean, x.dtype());
  if (norm.population == Population::running) {
    return x * rsqrt(cast(statistics.variance, x.dtype()) + norm.eps) * weight + bias;
  }
  // This second mean takes off what the rounding of the first one missed, and has the gradient.
  x = x - average(x);
  return x * rsqrt(average(square(x)) + norm.eps) * weight + bias;
}

/// The normalised input is (x - centre - rest) * inverse. The centre is the mean in x's dtype, and
/// the other two are f64.
struct Centring {
  Centring(const ChannelNorm& norm, const ChannelStatistics& statistics, DType dtype)
      : centre(cast(statistics.mean, dtype)),
        rest(statistics.mean - cast(centre, DType::f64)),
        inverse(rsqrt(statistics.variance + norm.eps)) {}

  Tensor centre, rest, inverse;
};

/// With n the normalised input and h = gradient * weight,
/// dx = (h - mean(h) - n * mean(h * n)) / deviation. Running statistics leave only the first term.
void channel_norm_backward(Backward& b, const ChannelNorm& norm) {
  const Tensor x = b.saved(0);
  const ChannelStatistics statistics{b.saved(3), b.saved(4)};
  if (fused_for_backward(x) == nullptr) {
    return differentiate(b, [&](const std::vector<Tensor>& in) {
      return composed_norm(norm, in[0], in[1], in[2], statistics);
    });
  }
  const auto narrowed = [&](const Tensor& wide) { return cast(wide, x.dtype()); };
  const Centring c(norm, statistics, x.dtype());
  const Tensor weight = cast(b.saved(1), DType::f64);
  const Tensor gain = narrowed(weight * c.inverse);
  if (norm.population == Population::running) {
    if (b.needs(0)) b.set(0, b.grad() * gain);
    if (!b.needs(1) && !b.needs(2)) return;
  }
  const Axes within_channel = norm.population == Population::group ? Axes{3} : Axes{0, 3};
  const Moments sums = moments(x, within_channel, c.centre, b.grad());
  const Tensor dweight = (sums.second - c.rest * sums.first) * c.inverse;
  b.set(1, narrowed(dweight));
  b.set(2, narrowed(sums.first));
  if (norm.population == Population::running || !b.needs(0)) return;
  const auto average = [&](const Tensor& of) {
    return sum(of * weight, 2, {.keep_dims = true}) / norm.count(x);
  };
  const Tensor slope = -average(dweight) * square(c.inverse);
  const Tensor level = -average(sums.first) * c.inverse - c.rest * slope;
  b.set(0, formula(Formula::affine_sum,
                   {x, c.centre, narrowed(slope), narrowed(level), b.grad(), gain}));
}

void require_per_channel(const Tensor& values, const Tensor& x, const char* role) {
  require(values.shape() == Shape{x.size(1)}, "{} {} must be [{}], to match input {}", role,
          values.shape(), x.size(1), x.shape());
  require_same_kind(values, x, role);
}

/// The checked arguments, in four axes. Ones and zeros stand in for a missing weight and bias.
struct GroupedInputs {
  GroupedInputs(const Tensor& input, Dim groups, const Tensor& gain, const Tensor& offset)
      : x(reshape(input,
                  {input.size(0), groups, input.size(1) / groups, input.shape().from(2).numel()})) {
    const auto per_channel = [&](const Tensor& stored, double neutral, const char* role) {
      const Shape shape{1, groups, x.size(2), 1};
      if (!stored.defined()) return full(shape, neutral, x.options());
      const Tensor values = widened(stored);
      require_per_channel(values, input, role);
      return reshape(values, shape);
    };
    weight = per_channel(gain, 1, "the weight");
    bias = per_channel(offset, 0, "the bias");
  }

  Tensor x, weight, bias;
};

void require_channels_and_eps(const Tensor& x, double eps) {
  require_floating(x);
  require(x.rank() >= 2 && x.size(1) > 0, "input {} must be [batch, channels, size...]", x.shape());
  require(std::isfinite(eps) && eps >= 0, "eps must be at least 0, not {}", eps);
}

Tensor standardized(const Frame& frame, const ChannelNorm& norm, const GroupedInputs& in,
                    const ChannelStatistics& statistics) {
  if (fused(in.x) == nullptr) return composed_norm(norm, in.x, in.weight, in.bias, statistics);
  const DType dtype = in.x.dtype();
  const Centring c(norm, statistics, dtype);
  const Tensor scale = cast(alias(in.weight), DType::f64) * c.inverse;
  const Tensor shift = cast(alias(in.bias), DType::f64) - c.rest * scale;
  return record(
      frame,
      formula(Formula::affine, {alias(in.x), c.centre, cast(scale, dtype), cast(shift, dtype)}),
      {.inputs = {in.x, in.weight, in.bias},
       .saved = {in.x, in.weight, in.bias, statistics.mean, statistics.variance}},
      [norm](Backward& b) { channel_norm_backward(b, norm); });
}

void require_running(const BatchNormCallOptions& options, const Tensor& x) {
  const RunningStatistics& running = options.running;
  if (options.momentum) require_probability("the momentum", *options.momentum);
  require(running.mean.defined() == running.variance.defined(),
          "the running mean and variance must be given together");
  if (!running.mean.defined()) return;
  require_per_channel(running.mean, x, "the running mean");
  require_per_channel(running.variance, x, "the running variance");
  require(!running.mean.requires_grad() && !running.variance.requires_grad(),
          "the running statistics have no gradient; make them buffers, or detach them");
  if (running.batches.defined()) {
    require(running.batches.dtype() == DType::i64 && running.batches.rank() == 0,
            "the count of batches must be an i64 scalar, not {} {}", running.batches.dtype(),
            running.batches.shape());
    require_same_device(running.batches, x, "the count of batches");
  }
  require(options.momentum || running.batches.defined() || !options.training,
          "with no momentum, the count of batches is needed");
}

void move_running(const BatchNormCallOptions& options, const ChannelStatistics& batch, Dim count) {
  if (modes().capture != nullptr && modes().capture->is_rerun) return;
  // The result does not depend on them, so a checkpointed block must not count them as its inputs.
  const CaptureGuard unwatched(nullptr);
  const RunningStatistics& running = options.running;
  const Tensor batches = running.batches.defined() ? running.batches + 1 : Tensor();
  const Tensor share = options.momentum ? full({}, *options.momentum, batch.mean.options())
                                        : 1 / cast(batches, DType::f64);
  const auto moved = [&](const Tensor& from, const Tensor& to) {
    return cast(lerp(cast(from, DType::f64), flatten(to), share), from.dtype());
  };
  const double unbiasing = static_cast<double>(count) / static_cast<double>(count - 1);
  const Tensor new_mean = moved(running.mean, batch.mean);
  const Tensor new_variance = moved(running.variance, batch.variance * unbiasing);
  const auto update = [](const Tensor& statistic, const Tensor& values) {
    assign(statistic, values);
    impl(statistic).storage->has_drifted = true;
  };
  update(running.mean, new_mean);
  update(running.variance, new_variance);
  if (batches.defined()) update(running.batches, batches);
}

}  // namespace

Tensor group_norm(const Tensor& x, Dim groups, const Tensor& weight, const Tensor& bias, double eps,
                  Where where) {
  const Frame frame("group_norm", where);
  require_channels_and_eps(x, eps);
  require(groups > 0 && x.size(1) % groups == 0, "groups, {}, must divide the channels of input {}",
          groups, x.shape());
  const GroupedInputs in(x, groups, weight, bias);
  if (x.numel() == 0) return reshape(in.x * in.weight + in.bias, x.shape());
  const ChannelNorm norm{Population::group, eps};
  return reshape(standardized(frame, norm, in, measured(norm, in.x)), x.shape());
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const BatchNormCallOptions& options, Where where) {
  const Frame frame("batch_norm", where);
  require_channels_and_eps(x, options.eps);
  require_running(options, x);
  const GroupedInputs in(x, x.size(1), weight, bias);
  if (x.numel() == 0) return reshape(in.x * in.weight + in.bias, x.shape());
  const RunningStatistics& running = options.running;
  if (running.mean.defined() && !options.training) {
    // These are copies, as a training step may write to the originals before backward.
    const auto copied = [](const Tensor& values) {
      return reshape(clone(cast(values, DType::f64)), {1, -1, 1, 1});
    };
    return reshape(standardized(frame, {Population::running, options.eps}, in,
                                {copied(running.mean), copied(running.variance)}),
                   x.shape());
  }
  const ChannelNorm norm{Population::batch, options.eps};
  require(norm.count(in.x) > 1,
          "a batch's statistics need more than one value for each channel, but the input is {}",
          x.shape());
  const ChannelStatistics statistics = measured(norm, in.x);
  Tensor y = reshape(standardized(frame, norm, in, statistics), x.shape());
  if (running.mean.defined()) move_running(options, statistics, norm.count(in.x));
  return y;
}

}  // namespace reel
