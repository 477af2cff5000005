#pragma once

#include "reel/tensor.hpp"

namespace reel {

/// [..., n, k] times [..., k, m], with the leading axes broadcast. A vector on the left is a
/// row and on the right a column, as in NumPy. For floating dtypes.
Tensor matmul(const Tensor& a, const Tensor& b, Where where = {});

/// x weight^T + bias, for x [..., in], weight [out, in] and an optional bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, Where where = {});

/// y + linear(x, weight). A temporary y, or one that is moved in, is added to in one pass.
Tensor add_linear(Tensor y, const Tensor& x, const Tensor& weight, Where where = {});

}  // namespace reel
