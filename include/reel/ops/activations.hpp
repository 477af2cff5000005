#pragma once

#include <string>

#include "reel/tensor.hpp"

namespace reel {

/// max(x, 0). The gradient at 0 is 0.
Tensor relu(const Tensor& x, Where where = {});
Tensor relu_squared(const Tensor& x, Where where = {});
/// x times the normal distribution function of x.
Tensor gelu(const Tensor& x, Where where = {});
/// GELU's approximation by tanh, as in GPT-2.
Tensor gelu_tanh(const Tensor& x, Where where = {});
/// x * sigmoid(x).
Tensor silu(const Tensor& x, Where where = {});
/// log(1 + exp(x)).
Tensor softplus(const Tensor& x, Where where = {});
/// x above 0, and slope * x elsewhere.
Tensor leaky_relu(const Tensor& x, double slope = 0.01, Where where = {});
/// x above 0, and alpha * (exp(x) - 1) elsewhere.
Tensor elu(const Tensor& x, double alpha = 1, Where where = {});

/// exp(x) / sum(exp(x)) along an axis.
Tensor softmax(const Tensor& x, Dim axis = -1, Where where = {});
Tensor log_softmax(const Tensor& x, Dim axis = -1, Where where = {});

/// An activation as a module's option. `linear` is none, and `softmax` is over the last axis.
enum class Activation {
  linear,
  relu,
  relu_squared,
  gelu,
  gelu_tanh,
  silu,
  sigmoid,
  tanh,
  softplus,
  softmax,
};

Tensor activate(const Tensor& x, Activation activation, Where where = {});

std::string to_string(Activation activation);

}  // namespace reel
