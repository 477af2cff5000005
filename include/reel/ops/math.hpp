#pragma once

#include "reel/tensor.hpp"

// Functions of each element. Those from `exp` to `sigmoid` need a floating dtype.
namespace reel {

/// The gradient at 0 is 0.
Tensor abs(const Tensor& x, Where where = {});
/// -1, 0 or 1, as a constant.
Tensor sign(const Tensor& x, Where where = {});
Tensor square(const Tensor& x, Where where = {});

Tensor exp(const Tensor& x, Where where = {});
Tensor log(const Tensor& x, Where where = {});
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x, Where where = {});
Tensor sqrt(const Tensor& x, Where where = {});
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x, Where where = {});
Tensor pow(const Tensor& x, double exponent, Where where = {});
Tensor sin(const Tensor& x, Where where = {});
Tensor cos(const Tensor& x, Where where = {});
Tensor erf(const Tensor& x, Where where = {});
Tensor tanh(const Tensor& x, Where where = {});
/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x, Where where = {});

// These round to a whole number, as a constant of the same dtype. Integers stay as they are.
Tensor floor(const Tensor& x, Where where = {});
Tensor ceil(const Tensor& x, Where where = {});
/// A half goes to the even neighbour.
Tensor round(const Tensor& x, Where where = {});
/// Towards 0.
Tensor trunc(const Tensor& x, Where where = {});

}  // namespace reel
