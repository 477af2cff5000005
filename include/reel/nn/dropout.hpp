#pragma once

#include "reel/nn/module.hpp"

namespace reel::nn {

/// In training, zeroes each element with probability p and scales the rest by 1 / (1 - p).
/// With p = 0, or at inference, it returns its input and draws nothing.
class Dropout final : public Module {
 public:
  Dropout(const Scope& scope, double p, Where where = {});

  Tensor operator()(const Tensor& x, const Pass& pass, Where where = {}) const;
  /// Whether it changes anything in this pass.
  bool drops(const Pass& pass) const { return p_ > 0 && pass.is_training(); }

 private:
  double p_;
};

}  // namespace reel::nn
