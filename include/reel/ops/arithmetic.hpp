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

/// Python's // and %, for integers too: the quotient is rounded down and is a constant, and the
/// remainder has the sign of b. An integer divisor of 0 throws.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);

/// a * (1 - weight) + b * weight, which is exactly a at 0 and b at 1. For floating dtypes.
Tensor lerp(const Tensor& a, const Tensor& b, const Operand& weight);

/// A tie shares the gradient equally. NaN wins.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// x held within [low, high]. The gradient passes at the bounds too.
Tensor clamp(const Tensor& x, Scalar low, Scalar high, Where where = {});

}  // namespace reel
