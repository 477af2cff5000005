#include "reel/nn/linear.hpp"

#include "layers/checks.hpp"
#include "layers/fan_in.hpp"
#include "reel/ops/products.hpp"

namespace reel::nn {

using namespace detail;

Linear::Linear(const Scope& scope, Dim in, Dim out, const LinearOptions& options, Where where)
    : Module(scope, "Linear") {
  const Frame frame = enter(where);
  require_positive({{"in", in}, {"out", out}});
  const Shape shape{out, in};
  if (const Tensor& tied = options.tied_weight; tied.defined()) {
    require(tied.shape() == shape, "tied_weight must be {}, not {}", shape, tied.shape());
    weight_ = scope.tie("weight", tied);
  } else {
    weight_ = scope.parameter("weight", shape, fan_in_uniform(in));
  }
  if (options.bias) bias_ = scope.parameter("bias", {out}, fan_in_uniform(in));
}

Tensor Linear::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  return linear(x, weight_, bias_);
}

Dense::Dense(const Scope& scope, Dim in, Dim out, const DenseOptions& options, Where where)
    : Module(scope, "Dense"),
      linear_(scope, in, out, {.bias = options.bias}, where),
      activation_(options.activation) {}

Tensor Dense::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  return activate(linear_(x), activation_);
}

}  // namespace reel::nn
