#include "reel/ops/positions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

void check_scaling(const RotaryScaling& s, Dim pairs) {
  const auto require_factor = [](double factor) {
    require(std::isfinite(factor) && factor > 0, "the scaling factor must be positive, not {}",
            factor);
  };
  require_factor(s.factor);
  require_factor(s.attention_factor);
  require(s.original_length >= 0 && s.low_turns < s.high_turns,
          "the scaling needs an original_length of at least 0, and low_turns below high_turns");
  require(s.original_length > 0 || s.rule == RotaryRule::linear,
          "this rule of scaling needs an original_length");
  const Dim count = s.rule == RotaryRule::long_rope ? pairs : 0;
  for (const std::vector<double>* factors : {&s.short_factors, &s.long_factors}) {
    require(std::ssize(*factors) == count,
            "this rule of scaling takes {} short and long factors, not {}", count, factors->size());
    for (const double factor : *factors) require_factor(factor);
  }
}

/// Slows each frequency by `factor`, but for its share `kept`, which is clamped to [0, 1].
Tensor blended(const Tensor& frequencies, const Tensor& kept, double factor) {
  const Tensor share = minimum(maximum(kept, 0), 1);
  return frequencies * (share + (1 - share) / factor);
}

/// YaRN keeps a share of each frequency that falls along a ramp over the pairs.
Tensor yarn_ramp(const Tensor& pairs, double base, const RotaryScaling& s) {
  require(s.low_turns > 0 && base > 1, "YaRN needs low_turns above 0 and a base above 1");
  const auto count = static_cast<double>(pairs.numel());
  const auto pair_with = [&](double turns) {
    const double period = static_cast<double>(s.original_length) / turns;
    return count * std::log(period / (2 * std::numbers::pi)) / std::log(base);
  };
  const double first = pair_with(s.high_turns);
  const double last = pair_with(s.low_turns);
  const double start = std::max(s.truncate ? std::floor(first) : first, 0.0);
  const double stop = std::min(s.truncate ? std::ceil(last) : last, 2 * count - 1);
  return 1 - (pairs - start) / (stop != start ? stop - start : 1e-3);
}

/// The length of each row of f64 positions [..., length, 1], as [..., 1, 1].
Tensor row_lengths(const Tensor& positions) {
  const bool has_rows = positions.rank() > 1 && positions.numel() > 0;
  return (has_rows ? max(positions, -2, {.keep_dims = true}) : positions) + 1;
}

/// Each pair's angle for one step. It has the rows' axes too if the rule looks at their lengths.
Tensor frequencies_of(const Tensor& positions, Dim width, double base, const RotaryScaling& s) {
  check_scaling(s, width / 2);
  const Tensor pairs = cast(arange(0, width / 2, positions.device()), DType::f64);
  Tensor plain = exp(pairs * (-2 * std::log(base) / static_cast<double>(width)));
  const auto original = static_cast<double>(s.original_length);
  switch (s.rule) {
    case RotaryRule::linear: break;
    case RotaryRule::yarn: return blended(plain, yarn_ramp(pairs, base, s), s.factor);
    case RotaryRule::dynamic: {
      // The base grows by stretch^(width / (width - 2)), which slows the last pair by `stretch`.
      const Tensor stretch = 1 + s.factor * maximum(row_lengths(positions) / original - 1, 0);
      return plain * exp(-log(stretch) * pairs / std::max<Dim>(width / 2 - 1, 1));
    }
    case RotaryRule::long_rope:
      return plain / where(row_lengths(positions) > original,
                           to_device(from_values(s.long_factors), positions.device()),
                           to_device(from_values(s.short_factors), positions.device()));
  }
  if (s.factor == 1) return plain;
  if (s.original_length == 0) return plain / s.factor;
  const Tensor turns = plain * (original / (2 * std::numbers::pi));
  return blended(plain, (turns - s.low_turns) / (s.high_turns - s.low_turns), s.factor);
}

/// position * base^(-2c / width) for each pair c. It is f64, as f32 would blur late positions.
Tensor angles(const Tensor& positions, Dim width, double base, DType result,
              const RotaryScaling& scaling = {}) {
  require_dtype(positions, DType::i64, "the positions");
  require(width > 0 && width % 2 == 0, "the width must be positive and even, not {}", width);
  require(is_floating(result), "the dtype must be floating, not {}", result);
  const Tensor column = unsqueeze(cast(positions, DType::f64), -1);
  return column * frequencies_of(column, width, base, scaling);
}

Tensor interleave(const Tensor& even, const Tensor& odd) {
  return flatten(stack({even, odd}, -1), -2);
}

Tensor compose(const Tensor& x, const Tensor& cos, const Tensor& sin, bool interleaved) {
  const Dim dims = 2 * cos.size(-1);
  const Tensor a = interleaved ? slice(x, -1, 0, dims, 2) : slice(x, -1, 0, dims / 2);
  const Tensor b = interleaved ? slice(x, -1, 1, dims, 2) : slice(x, -1, dims / 2, dims);
  const Tensor first = a * cos - b * sin;
  const Tensor second = b * cos + a * sin;
  const Tensor rest = slice(x, -1, dims, x.size(-1));
  return interleaved ? concat({interleave(first, second), rest}, -1)
                     : concat({first, second, rest}, -1);
}

}  // namespace

Tensor sinusoids(const Tensor& positions, Dim dim, DType dtype, Where where) {
  const Frame frame("sinusoids", where);
  const Tensor phase = angles(positions, dim, 10000, dtype);
  return cast(interleave(sin(phase), cos(phase)), dtype);
}

Rotation rotation(const Tensor& positions, Dim dims, const RotationOptions& options, Where where) {
  const Frame frame("rotation", where);
  require(options.base > 0, "the base must be positive, not {}", options.base);
  const Tensor phase = angles(positions, dims, options.base, options.dtype, options.scaling);
  const auto finished = [&](const Tensor& wave) {
    const double factor = options.scaling.attention_factor;
    return cast(factor == 1 ? wave : wave * factor, options.dtype);
  };
  return {finished(cos(phase)), finished(sin(phase)), options.interleaved};
}

Tensor rotary(const Tensor& x, const Rotation& rotation, Where where) {
  const Frame frame("rotary", where);
  const auto& [cos, sin, interleaved] = rotation;
  require_floating(x);
  require_rank(x, 1);
  require(cos.rank() > 0 && cos.shape() == sin.shape(),
          "the rotation's cos {} and sin {} must have one shape", cos.shape(), sin.shape());
  const Shape pairs = with_size(x.shape(), -1, cos.shape()[-1]);
  require(2 * pairs[-1] <= x.shape()[-1], "cannot turn {} channels of input {}", 2 * pairs[-1],
          x.shape());
  require(broadcasts_to(cos.shape(), pairs), "the rotation's positions {} must broadcast to {}",
          cos.shape().first(-1), x.shape().first(-1));
  require_same_kind(cos, x, "the rotation");
  require_same_kind(sin, x, "the rotation");

  if (FusedKernels* kernels = fused(x);
      kernels != nullptr && !is_tracked(cos) && !is_tracked(sin)) {
    const Tensor source = as_rows(x, x.shape());
    Tensor y = allocate_in_order_of(source, x.shape());
    if (kernels->rotary(view(source), view(untracked_contiguous(cos), pairs),
                        view(untracked_contiguous(sin), pairs), interleaved, view(y))) {
      return record(frame, std::move(y), {.inputs = {x, cos, sin}, .saved = {cos, sin}},
                    [interleaved = interleaved](Backward& b) {
                      b.set(0, rotary(b.grad(), {b.saved(0), -b.saved(1), interleaved}));
                    });
    }
  }
  return compose(x, cos, sin, interleaved);
}

}  // namespace reel
