#pragma once

#include "reel/tensor.hpp"

// Element by element, with NumPy's broadcasting.
namespace reel {

// Comparisons give bool tensors.
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);

// And, or, exclusive or and not, of bool tensors.
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator^(const Operand& a, const Operand& b);
Tensor operator~(const Operand& x);

Tensor is_nan(const Tensor& x, Where where = {});
Tensor is_finite(const Tensor& x, Where where = {});

/// a where `condition` is true and b elsewhere. At least one of them must be a tensor.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

/// Zeroes each matrix of x [..., rows, columns] above, or below, a diagonal. 0 is the main one.
Tensor tril(const Tensor& x, Dim diagonal = 0, Where where = {});
Tensor triu(const Tensor& x, Dim diagonal = 0, Where where = {});

}  // namespace reel
