#include "nn/fixtures.hpp"

#include <algorithm>

namespace reel::test {

Names names_of(const NamedTensors& tensors) {
  Names names;
  for (const NamedTensor& entry : tensors) names.push_back(entry.name);
  return names;
}

nn::StackOptions small_stack(const std::function<void(nn::StackOptions&)>& change) {
  nn::StackOptions options{.dim = 8, .depth = 2, .heads = 2, .ff_dim = 12};
  if (change) change(options);
  return options;
}

void scramble(const nn::Module& module) {
  const NoGrad no_grad;
  for (const auto& [name, parameter, aliases] : module.parameters()) {
    assign(parameter,
           parameter + 0.2 * normal(Key(7).fold(name), parameter.shape(), parameter.options()));
  }
}

Tensor probe_loss(const Tensor& y) { return sum(y * normal(Key(99), y.shape(), y.options())); }

double gradient_distance(const Gradients& a, const Gradients& b, const NamedTensors& parameters) {
  double largest = 0;
  for (const auto& [name, parameter, aliases] : parameters) {
    if (a.contains(parameter) != b.contains(parameter)) return infinity;
    if (a.contains(parameter)) largest = std::max(largest, distance(a[parameter], b[parameter]));
  }
  return largest;
}

}  // namespace reel::test
