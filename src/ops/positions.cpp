#include "reel/ops/positions.hpp"

#include <cmath>
#include <numbers>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

Tensor slowed(const Tensor& frequencies, const RotaryScaling& s) {
  require(std::isfinite(s.factor) && s.factor > 0, "the scaling factor must be positive, not {}",
          s.factor);
  require(s.original_length >= 0 && s.low_turns < s.high_turns,
          "the scaling needs an original_length of at least 0, and low_turns below high_turns");
  if (s.factor == 1) return frequencies;
  if (s.original_length == 0) return frequencies / s.factor;
  const Tensor turns =
      frequencies * (static_cast<double>(s.original_length) / (2 * std::numbers::pi));
  const Tensor kept = minimum(maximum((turns - s.low_turns) / (s.high_turns - s.low_turns), 0), 1);
  return frequencies * (kept + (1 - kept) / s.factor);
}

/// position * base^(-2c / width) for each pair c. In f64, as f32 would blur late positions.
Tensor angles(const Tensor& positions, Dim width, double base, DType result,
              const RotaryScaling& scaling = {}) {
  require_dtype(positions, DType::i64, "the positions");
  require(width > 0 && width % 2 == 0, "the width must be positive and even, not {}", width);
  require(is_floating(result), "the dtype must be floating, not {}", result);
  const Tensor pairs = cast(arange(0, width / 2, positions.device()), DType::f64);
  const Tensor frequencies = exp(pairs * (-2 * std::log(base) / static_cast<double>(width)));
  return unsqueeze(cast(positions, DType::f64), -1) * slowed(frequencies, scaling);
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
  return {cast(cos(phase), options.dtype), cast(sin(phase), options.dtype), options.interleaved};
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
