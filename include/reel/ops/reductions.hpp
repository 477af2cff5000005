#pragma once

#include "reel/tensor.hpp"

// Each reduces over `axes`, or over every axis if none is named.
namespace reel {

struct ReduceOptions {
  /// Keep each reduced axis, with size 1.
  bool keep_dims = false;
};

/// The sum of a bool tensor is an i64 count.
Tensor sum(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {}, Where where = {});
Tensor mean(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {}, Where where = {});

/// The product of no elements is 1. The gradient is exact where some are 0.
Tensor prod(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {}, Where where = {});
/// Ties share the gradient equally. NaN wins. Throws if there is nothing to choose from.
Tensor max(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {}, Where where = {});
Tensor min(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {}, Where where = {});

/// log(sum(exp(x))). A slice that is all -inf gives -inf, with a zero gradient.
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {},
                 Where where = {});

/// Of a bool tensor.
Tensor any(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {}, Where where = {});
Tensor all(const Tensor& x, const Axes& axes = {}, ReduceOptions options = {}, Where where = {});

struct VarOptions {
  bool keep_dims = false;
  /// The divisor is the count less this.
  double correction = 1;
};

Tensor var(const Tensor& x, const Axes& axes = {}, VarOptions options = {}, Where where = {});
/// The standard deviation, sqrt(var(x)). Where it is 0, so is the gradient.
Tensor stddev(const Tensor& x, const Axes& axes = {}, VarOptions options = {}, Where where = {});

struct VectorNormOptions {
  bool keep_dims = false;
  /// The power p, above 0. Infinity gives the largest magnitude.
  double order = 2;
};

/// sum(|x|^p)^(1 / p), by default the Euclidean length. The gradient of an element that is 0 is 0.
Tensor vector_norm(const Tensor& x, const Axes& axes = {}, VectorNormOptions options = {},
                   Where where = {});

/// The running sum along an axis.
Tensor cumsum(const Tensor& x, Dim axis, Where where = {});

}  // namespace reel
