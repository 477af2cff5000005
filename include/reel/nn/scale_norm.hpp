#pragma once

#include "reel/nn/module.hpp"

namespace reel::nn {

struct ScaleNormOptions {
  double eps = 1e-5;
};

/// weight * x / max(|x|, eps), where |x| is the Euclidean length of the last axis, of size `dim`.
/// The weight is [1], and starts at sqrt(dim).
class ScaleNorm final : public Module {
 public:
  ScaleNorm(const Scope& scope, Dim dim, const ScaleNormOptions& options = {}, Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }

 private:
  Dim dim_;
  double eps_;
  Tensor weight_;
};

}  // namespace reel::nn
