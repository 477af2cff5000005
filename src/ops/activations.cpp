#include "reel/ops/activations.hpp"

#include <numbers>

#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"

namespace reel {

using namespace detail;

namespace {

/// Both GELUs' gates are 0 or 1 beyond this, where their squares and cubes could overflow.
Tensor within_gate(const Tensor& x) { return clamp(x, -20, 20); }

Tensor compose(Nonlinearity f, const Tensor& x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  switch (f) {
    case Nonlinearity::relu: return where(x <= 0, 0, x);
    case Nonlinearity::relu_squared: return square(where(x <= 0, 0, x));
    case Nonlinearity::gelu: return x * (0.5 + 0.5 * erf(within_gate(x) / sqrt2));
    case Nonlinearity::gelu_tanh: {
      const Tensor z = within_gate(x);
      return x * (0.5 + 0.5 * tanh(sqrt2 * inv_sqrtpi * z * (1 + 0.044715 * square(z))));
    }
    case Nonlinearity::silu: return x * sigmoid(x);
    case Nonlinearity::softplus: {
      const Tensor positive = x > 0;
      return where(positive, x, 0) + log1p(exp(where(positive, -x, x)));
    }
  }
  refuse("unknown activation {}", static_cast<int>(f));
}

void nonlinearity_backward(Backward& b, Nonlinearity f) {
  const bool in_place = claim_saved(b, 0);
  const Tensor x = b.saved(0);
  if (FusedKernels* kernels = fused_for_backward(x)) {
    Tensor dx = in_place ? alias(x) : allocate_like(x);
    if (kernels->activation(f, view(x), view(b.grad()), view(dx))) return b.set(0, std::move(dx));
  }
  differentiate(b, [f](const std::vector<Tensor>& in) { return compose(f, in[0]); });
}

Tensor nonlinearity(const char* name, Nonlinearity f, const Tensor& x, Where where) {
  const Frame frame(name, where);
  require_floating(x);
  if (FusedKernels* kernels = fused(x)) {
    if (Tensor y = allocate_like(x); kernels->activation(f, view(x), {}, view(y))) {
      return record(frame, std::move(y), {.inputs = {x}, .saved = {x}},
                    [f](Backward& b) { nonlinearity_backward(b, f); });
    }
  }
  return compose(f, x);
}

/// x less its largest element along the axis, which changes neither softmax nor its gradient.
Tensor at_most_zero(const Tensor& x, Dim axis) {
  require_floating(x);
  return x.size(axis) == 0 ? x : x - max(detach(x), axis, {.keep_dims = true});
}

}  // namespace

Tensor relu(const Tensor& x, Where where) {
  return nonlinearity("relu", Nonlinearity::relu, x, where);
}
Tensor relu_squared(const Tensor& x, Where where) {
  return nonlinearity("relu_squared", Nonlinearity::relu_squared, x, where);
}
Tensor gelu(const Tensor& x, Where where) {
  return nonlinearity("gelu", Nonlinearity::gelu, x, where);
}
Tensor gelu_tanh(const Tensor& x, Where where) {
  return nonlinearity("gelu_tanh", Nonlinearity::gelu_tanh, x, where);
}
Tensor silu(const Tensor& x, Where where) {
  return nonlinearity("silu", Nonlinearity::silu, x, where);
}
Tensor softplus(const Tensor& x, Where where) {
  return nonlinearity("softplus", Nonlinearity::softplus, x, where);
}

Tensor leaky_relu(const Tensor& x, double slope, Where where) {
  const Frame frame("leaky_relu", where);
  require_floating(x);
  return reel::where(x > 0, x, slope * x);
}

Tensor elu(const Tensor& x, double alpha, Where where) {
  const Frame frame("elu", where);
  require_floating(x);
  const Tensor positive = x > 0;
  return reel::where(positive, x, alpha * (exp(reel::where(positive, 0, x)) - 1));
}

Tensor softmax(const Tensor& x, Dim axis, Where where) {
  const Frame frame("softmax", where);
  const Tensor powers = exp(at_most_zero(x, axis));
  return powers / sum(powers, axis, {.keep_dims = true});
}

Tensor log_softmax(const Tensor& x, Dim axis, Where where) {
  const Frame frame("log_softmax", where);
  const Tensor shifted = at_most_zero(x, axis);
  return shifted - log(sum(exp(shifted), axis, {.keep_dims = true}));
}

Tensor activate(const Tensor& x, Activation activation, Where where) {
  switch (activation) {
    case Activation::linear: return x;
    case Activation::relu: return relu(x, where);
    case Activation::relu_squared: return relu_squared(x, where);
    case Activation::gelu: return gelu(x, where);
    case Activation::gelu_tanh: return gelu_tanh(x, where);
    case Activation::silu: return silu(x, where);
    case Activation::sigmoid: return sigmoid(x, where);
    case Activation::tanh: return tanh(x, where);
    case Activation::softplus: return softplus(x, where);
    case Activation::softmax: return softmax(x, -1, where);
  }
  const Frame frame("activate", where);
  refuse("unknown activation {}", static_cast<int>(activation));
}

std::string to_string(Activation activation) {
  switch (activation) {
    case Activation::linear: return "linear";
    case Activation::relu: return "relu";
    case Activation::relu_squared: return "relu_squared";
    case Activation::gelu: return "gelu";
    case Activation::gelu_tanh: return "gelu_tanh";
    case Activation::silu: return "silu";
    case Activation::sigmoid: return "sigmoid";
    case Activation::tanh: return "tanh";
    case Activation::softplus: return "softplus";
    case Activation::softmax: return "softmax";
  }
  return "unknown activation";
}

}  // namespace reel
