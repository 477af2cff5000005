#include "reel/nn/linear.hpp"

#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "layers/fan_in.hpp"
#include "layers/tree.hpp"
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
  slot_ = std::make_shared<AdapterSlot>(AdapterSlot{weight_});
  scope.tree_->adapter_slots[join_path(scope.path(), "weight")] = slot_;
}

Tensor Linear::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  return adapted(linear(x, weight_, bias_), x, nullptr);
}

Tensor Linear::operator()(const Tensor& x, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  return adapted(linear(x, weight_, bias_), x, &pass);
}

Tensor Linear::add_to(const Tensor& residual, const Tensor& x, const Pass& pass,
                      Where where) const {
  if (!residual.defined()) return (*this)(x, pass, where);
  const Frame frame = enter(where);
  return adapted(add_linear(residual, x, weight_, bias_), x, &pass);
}

Tensor Linear::adapted(Tensor y, const Tensor& x, const Pass* pass) const {
  if (const auto adapter = slot_->adapter.lock()) return adapter->add_to(std::move(y), x, pass);
  return y;
}

bool Linear::has_adapter() const { return slot_ != nullptr && !slot_->adapter.expired(); }

Dense::Dense(const Scope& scope, Dim in, Dim out, const DenseOptions& options, Where where)
    : Module(scope, "Dense"),
      linear_(scope, in, out, {.bias = options.bias}, where),
      activation_(options.activation) {}

Tensor Dense::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  return activate(linear_(x), activation_);
}

Tensor Dense::operator()(const Tensor& x, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  return activate(linear_(x, pass), activation_);
}

}  // namespace reel::nn
