#pragma once

#include <string>
#include <vector>

#include "support/checks.hpp"

namespace reel::test {

using Names = std::vector<std::string>;

inline const nn::Pass inference = nn::Pass::inference();
inline nn::Pass training(std::uint64_t seed = 1) { return nn::Pass::training(Key(seed)); }

/// The root of a new f64 tree.
inline nn::Scope new_root(Dim seed = 1) {
  return nn::Scope::root({.seed = seed, .dtype = DType::f64});
}

inline Tensor noise(const Shape& shape, std::uint64_t seed = 1) {
  return normal(Key(seed), shape, in_f64);
}

inline Tensor booleans(const std::vector<bool>& values, const Shape& shape) {
  return from_values(values, shape);
}

Names names_of(const NamedTensors& tensors);

/// A small stack, changed by `change`.
nn::StackOptions small_stack(const std::function<void(nn::StackOptions&)>& change = {});

/// Moves every parameter away from its initial value, so that a lost term shows.
void scramble(const nn::Module& module);

/// A scalar that depends on every element of y differently.
Tensor probe_loss(const Tensor& y);

/// The largest distance between the two gradients of any of `parameters`. Infinite if only one of
/// them has it.
double gradient_distance(const Gradients& a, const Gradients& b, const NamedTensors& parameters);

}  // namespace reel::test
