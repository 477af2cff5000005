#pragma once

#include "ops/support.hpp"

// The steps of a linear layer, for the fused ops that have one inside.
namespace reel::detail {

/// [..., width] as [rows, width].
inline Shape matrix_shape(const Shape& shape) { return {shape.first(-1).numel(), shape[-1]}; }

/// A LinearCall on tensors. All but the weight may have more axes than two, and `out` is
/// contiguous.
struct LinearStep {
  Tensor x, weight, out;
  Tensor bias{}, residual{}, x_sums{};
  const GateCall* then = nullptr;
  /// The weight is not being trained, so this use counts towards packing it once.
  bool is_weight_fixed = false;
};

/// Returns false, having written nothing, if the kernels decline.
bool run_linear(FusedKernels& kernels, const LinearStep& step);

/// Says whether `linear` takes these, for an input of this width and x's kind.
bool suits_linear(const Tensor& x, Dim width, const Tensor& weight, const Tensor& bias);

// These give a rule's inputs their gradients where they are needed, from `grad` [rows, out]. A
// product adds into a gradient that is there already.

/// The bias is the input after the weight. `x` may be undefined unless the weight's is needed.
void set_parameter_gradients(Backward& b, Dim weight_input, const Tensor& grad, const Tensor& x);
void set_input_gradient(Backward& b, Dim input, const Tensor& grad, const Tensor& weight);

}  // namespace reel::detail
