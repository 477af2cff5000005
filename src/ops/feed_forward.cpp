#include <algorithm>
#include <optional>
#include <utility>

#include "ops/linear_steps.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// The activations that have a kernel.
std::optional<Nonlinearity> nonlinearity_of(Activation activation) {
  switch (activation) {
    case Activation::relu: return Nonlinearity::relu;
    case Activation::relu_squared: return Nonlinearity::relu_squared;
    case Activation::gelu: return Nonlinearity::gelu;
    case Activation::gelu_tanh: return Nonlinearity::gelu_tanh;
    case Activation::silu: return Nonlinearity::silu;
    case Activation::softplus: return Nonlinearity::softplus;
    default: return {};
  }
}

/// Returns a tensor like a saved one for the rule to write: that one itself, if nothing will read
/// it.
Tensor reused_or_new(Backward& b, Dim index) {
  if (!b.saved(index).defined()) return {};
  const bool is_free = claim_saved(b, index) && b.saved(index).is_contiguous();
  return is_free ? alias(b.saved(index)) : allocate_like(b.saved(index));
}

void glu_backward(Backward& b, Activation activation, Nonlinearity f) {
  if (FusedKernels* kernels = fused_for_backward(b.grad())) {
    Tensor dx = b.needs(0) ? reused_or_new(b, 0) : Tensor();
    Tensor dgate = b.needs(1) ? reused_or_new(b, 1) : Tensor();
    const Shape shape = matrix_shape(b.grad().shape());
    const Tensor x = as_rows(b.saved(0), shape);
    const Tensor gate = as_rows(b.saved(1), shape);
    const Tensor grad = as_rows(b.grad(), shape);
    GateCall call{.f = f, .x = view(gate), .factor = view(x)};
    call.gradient = view(grad);
    call.dx = view(untracked_reshape(dgate, shape));
    call.dfactor = view(untracked_reshape(dx, shape));
    if (kernels->gate(call)) {
      b.set(0, std::move(dx));
      return b.set(1, std::move(dgate));
    }
  }
  differentiate(b,
                [=](const std::vector<Tensor>& in) { return in[0] * activate(in[1], activation); });
}

/// The places of feed_forward's inputs on the tape, and then of what else it saves.
struct Place {
  static constexpr Dim x = 0, up = 1, gate = 3, down = 5, residual = 7;
  /// These are [rows, hidden]: the activation's argument, and with a gate, up(x).
  static constexpr Dim argument = 8, factor = 9;
};

Tensor compose_feed_forward(const Tensor& x, const FeedForwardInputs& in) {
  const Tensor up = linear(x, in.up.weight, in.up.bias);
  const Tensor hidden = in.gate.weight.defined()
                            ? glu(up, linear(x, in.gate.weight, in.gate.bias), in.activation)
                            : activate(up, in.activation);
  return in.residual.defined() ? add_linear(in.residual, hidden, in.down.weight, in.down.bias)
                               : linear(hidden, in.down.weight, in.down.bias);
}

/// The composition takes all other arguments, and refuses those that are wrong.
bool suits_feed_forward(const Tensor& x, const FeedForwardInputs& in) {
  if (x.rank() == 0 || !suits_linear(x, x.size(-1), in.up.weight, in.up.bias)) return false;
  const bool gate_fits =
      !in.gate.weight.defined() || (suits_linear(x, x.size(-1), in.gate.weight, in.gate.bias) &&
                                    in.gate.weight.shape() == in.up.weight.shape());
  return gate_fits && suits_linear(x, in.up.weight.size(0), in.down.weight, in.down.bias) &&
         (!in.residual.defined() ||
          (in.residual.shape() == with_size(x.shape(), -1, in.down.weight.size(0)) &&
           in.residual.dtype() == x.dtype() && in.residual.device() == x.device()));
}

/// The product that gives the hidden vector's gradient takes it through the activation too. That
/// gives the hidden vector again at no cost, so it was not saved.
bool feed_forward_by_kernels(Backward& b, FusedKernels& kernels, Nonlinearity f) {
  const Tensor grad = reshape(b.grad(), matrix_shape(b.grad().shape()));
  Tensor hidden = b.needs(Place::down) ? reused_or_new(b, Place::argument) : Tensor();
  const Tensor dfactor = reused_or_new(b, Place::factor);
  const Tensor dargument = allocate_like(b.saved(Place::argument));
  const GateCall call{.f = f,
                      .x = view(b.saved(Place::argument)),
                      .factor = view(b.saved(Place::factor)),
                      .y = view(hidden),
                      .gradient = view(dargument),
                      .dx = view(dargument),
                      .dfactor = view(dfactor)};
  if (!run_linear(kernels, {grad, transpose(b.saved(Place::down)), dargument, {}, {}, {}, &call})) {
    return false;
  }
  set_parameter_gradients(b, Place::down, grad, std::exchange(hidden, {}));
  b.set(Place::residual, b.grad());
  const auto pass_back = [&](Dim layer, const Tensor& gradient) {
    set_parameter_gradients(b, layer, gradient, b.saved(Place::x));
    set_input_gradient(b, Place::x, gradient, b.saved(layer));
  };
  if (dfactor.defined()) pass_back(Place::up, dfactor);
  pass_back(dfactor.defined() ? Place::gate : Place::up, dargument);
  return true;
}

void feed_forward_backward(Backward& b, Activation activation, Nonlinearity f) {
  FusedKernels* kernels = fused_for_backward(b.grad());
  if (kernels != nullptr && feed_forward_by_kernels(b, *kernels, f)) return;
  differentiate(b, [=](const std::vector<Tensor>& in) {
    const auto layer = [&](Dim place) { return LinearWeights{in[place], in[place + 1]}; };
    return compose_feed_forward(
        in[Place::x], {layer(Place::up), layer(Place::gate), layer(Place::down), activation,
                       in[Place::residual]});
  });
}

/// The result is not defined if the kernels decline.
Tensor fused_feed_forward(const Frame& frame, FusedKernels& kernels, const Tensor& x,
                          const FeedForwardInputs& in, Nonlinearity f) {
  Recording recording{.inputs = {x, in.up.weight, in.up.bias, in.gate.weight, in.gate.bias,
                                 in.down.weight, in.down.bias, in.residual}};
  const bool is_recorded = std::ranges::any_of(recording.inputs, is_tracked);
  const auto run = [&](const Tensor& from, const LinearWeights& layer, const Tensor& to,
                       const Tensor& residual, const GateCall* then) {
    return run_linear(
        kernels,
        {from, layer.weight, to, layer.bias, residual, {}, then, !is_tracked(layer.weight)});
  };
  const bool is_gated = in.gate.weight.defined();
  const Tensor argument =
      allocate({x.shape().first(-1).numel(), in.up.weight.size(0)}, x.options());
  const Tensor factor = is_gated ? allocate_like(argument) : Tensor();
  const Tensor hidden = is_recorded ? allocate_like(argument) : argument;
  const GateCall call{.f = f, .x = view(argument), .factor = view(factor), .y = view(hidden)};
  Tensor y = allocate(with_size(x.shape(), -1, in.down.weight.size(0)), x.options());
  if ((is_gated && !run(x, in.up, factor, {}, nullptr)) ||
      !run(x, is_gated ? in.gate : in.up, argument, {}, &call) ||
      !run(hidden, in.down, y, in.residual, nullptr)) {
    return {};
  }
  if (is_recorded) {
    recording.saved = recording.inputs;
    recording.saved.insert(recording.saved.end(), {argument, factor});
  }
  return record(frame, std::move(y), recording, [activation = in.activation, f](Backward& b) {
    feed_forward_backward(b, activation, f);
  });
}

}  // namespace

Tensor feed_forward(const Tensor& x, const FeedForwardInputs& inputs, Where where) {
  const Frame frame("feed_forward", where);
  require_floating(x);
  require(inputs.gate.weight.defined() || !inputs.gate.bias.defined(),
          "the gate has a bias, but no weight");
  const std::optional<Nonlinearity> f = nonlinearity_of(inputs.activation);
  FusedKernels* kernels = fused(x);
  // The check for anomalies wants to see the hidden vector.
  if (kernels != nullptr && f && !modes().anomalies && suits_feed_forward(x, inputs)) {
    if (Tensor y = fused_feed_forward(frame, *kernels, x, inputs, *f); y.defined()) return y;
  }
  return compose_feed_forward(x, inputs);
}

Tensor glu(const Tensor& x, const Tensor& gate, Activation activation, Where where) {
  const Frame frame("glu", where);
  require_floating(x);
  require(gate.shape() == x.shape(), "the gate {} must have the input's shape, {}", gate.shape(),
          x.shape());
  require_same_kind(gate, x, "the gate");
  const std::optional<Nonlinearity> f = nonlinearity_of(activation);
  if (FusedKernels* kernels = fused(x); kernels != nullptr && f && x.rank() > 0) {
    const Shape shape = matrix_shape(x.shape());
    Tensor y = allocate_like(x);
    if (kernels->gate({.f = *f,
                       .x = view(as_rows(gate, shape)),
                       .factor = view(as_rows(x, shape)),
                       .y = view(untracked_reshape(y, shape))})) {
      return record(frame, std::move(y), {.inputs = {x, gate}, .saved = {x, gate}},
                    [activation, f = *f](Backward& b) { glu_backward(b, activation, f); });
    }
  }
  return x * activate(gate, activation);
}

}  // namespace reel
