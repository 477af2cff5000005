#include "reel/nn/norms.hpp"

#include "layers/checks.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/norms.hpp"

namespace reel::nn {

using namespace detail;

namespace {

void check_options(const Shape& shape, double eps) {
  require(!shape.empty() && shape.numel() > 0, "there is nothing to normalise in shape {}", shape);
  require_at_least_zero("eps", eps);
}

// The op cannot check this when the layer has no weight.
void check_input(const Tensor& x, const Shape& shape) {
  require(x.rank() >= shape.size() && x.shape().from(-shape.size()) == shape,
          "input {} must end in {}", x.shape(), shape);
}

}  // namespace

LayerNorm::LayerNorm(const Scope& scope, const Shape& shape, const LayerNormOptions& options,
                     Where where)
    : Module(scope, "LayerNorm"), shape_(shape), eps_(options.eps) {
  const Frame frame = enter(where);
  check_options(shape, eps_);
  if (options.weight) weight_ = scope.parameter("weight", shape, init::constant(1));
  if (options.bias) bias_ = scope.parameter("bias", shape, init::constant(0));
}

Tensor LayerNorm::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  check_input(x, shape_);
  return reel::layer_norm(x, weight_, bias_, {.trailing_axes = shape_.size(), .eps = eps_});
}

RMSNorm::RMSNorm(const Scope& scope, const Shape& shape, const RMSNormOptions& options, Where where)
    : Module(scope, "RMSNorm"),
      shape_(shape),
      eps_(options.eps),
      is_zero_centered_(options.weight && options.zero_centered) {
  const Frame frame = enter(where);
  check_options(shape, eps_);
  if (options.weight)
    weight_ = scope.parameter("weight", shape, init::constant(is_zero_centered_ ? 0 : 1));
}

Tensor RMSNorm::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  check_input(x, shape_);
  const Tensor gain = is_zero_centered_ ? cast(weight_, scope().options().dtype) + 1 : weight_;
  return reel::rms_norm(x, gain, {.trailing_axes = shape_.size(), .eps = eps_});
}

}  // namespace reel::nn
