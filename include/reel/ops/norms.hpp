#pragma once

#include "reel/tensor.hpp"

namespace reel {

struct NormOptions {
  /// How many of the last axes are normalised together. Weight and bias have their shape.
  Dim trailing_axes = 1;
  double eps = 1e-5;
};

/// (x - mean) / sqrt(variance + eps) * weight + bias. Weight and bias are optional.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  const NormOptions& options = {}, Where where = {});

/// x / sqrt(mean(x^2) + eps) * weight. The weight is optional.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const NormOptions& options = {},
                Where where = {});

}  // namespace reel
