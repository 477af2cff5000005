#pragma once

#include "reel/tensor.hpp"

// Functions of each element. All but the first three need a floating dtype.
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

}  // namespace reel
