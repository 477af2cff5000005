#pragma once

#include "reel/ops/activations.hpp"

namespace reel {

/// [..., n, k] times [..., k, m], with the leading axes broadcast. A vector on the left is a
/// row and on the right a column, as in NumPy. For floating dtypes.
Tensor matmul(const Tensor& a, const Tensor& b, Where where = {});

/// x weight^T + bias, for x [..., in], weight [out, in] and an optional bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, Where where = {});

/// y + linear(x, weight). A temporary y, or one that is moved in, is added to in one pass.
Tensor add_linear(Tensor y, const Tensor& x, const Tensor& weight, Where where = {});
/// y + linear(x, weight, bias), with the sum in the product's own pass.
Tensor add_linear(Tensor y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                  Where where = {});

/// The arguments of one `linear`. The bias is optional.
struct LinearWeights {
  Tensor weight{};
  Tensor bias{};
};

/// The gate and the residual are optional.
struct FeedForwardInputs {
  LinearWeights up{};
  LinearWeights gate{};
  LinearWeights down{};
  Activation activation = Activation::gelu;
  Tensor residual{};
};

/// residual + down(activation(up(x))), or with a gate, residual + down(glu(up(x), gate(x))).
/// The activation runs inside the products, and backward keeps only what goes into it.
Tensor feed_forward(const Tensor& x, const FeedForwardInputs& inputs, Where where = {});

/// The gated linear unit x * activation(gate), for two tensors of one shape. With `silu` it is
/// SwiGLU.
Tensor glu(const Tensor& x, const Tensor& gate, Activation activation, Where where = {});

}  // namespace reel
