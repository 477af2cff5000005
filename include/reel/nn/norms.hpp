#pragma once

#include "reel/nn/module.hpp"

// Each normalises the last axes of its input, which must have the sizes in `shape`.
namespace reel::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool weight = true;
  bool bias = true;
};

/// (x - mean) / sqrt(variance + eps) * weight + bias. The weight starts at 1 and the bias at 0.
class LayerNorm final : public Module {
 public:
  LayerNorm(const Scope& scope, const Shape& shape, const LayerNormOptions& options = {},
            Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }
  const Tensor& bias() const& { return bias_; }
  Tensor bias() const&& { return bias(); }

 private:
  Shape shape_;
  double eps_;
  Tensor weight_;
  Tensor bias_;
};

struct RMSNormOptions {
  double eps = 1e-5;
  bool weight = true;
  /// The factor is 1 + weight, as in Gemma, and the weight starts at 0.
  bool zero_centered = false;
};

/// x / sqrt(mean(x^2) + eps) * weight. The weight starts at 1.
class RMSNorm final : public Module {
 public:
  RMSNorm(const Scope& scope, const Shape& shape, const RMSNormOptions& options = {},
          Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }

 private:
  Shape shape_;
  double eps_;
  bool is_zero_centered_;
  Tensor weight_;
};

}  // namespace reel::nn
