#pragma once

#include "reel/tensor.hpp"

// Element by element, with NumPy's broadcasting. Tensors must agree in dtype and device.
namespace reel {

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// For floating dtypes only.
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Operand& x);

/// A tie shares the gradient equally. NaN wins.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// x held within [low, high]. The gradient passes at the bounds too.
Tensor clamp(const Tensor& x, Scalar low, Scalar high, Where where = {});

}  // namespace reel
