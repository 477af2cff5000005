#pragma once

#include <vector>

#include "reel/optim/optimizer.hpp"

// The rules and defaults are PyTorch's.
namespace reel::optim {

struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  /// Adds weight_decay * parameter to the gradient.
  double weight_decay = 0;
};

/// Gradient descent, with optional momentum.
class SGD final : public Optimizer {
 public:
  explicit SGD(const NamedTensors& parameters, const SGDOptions& options = {}, Where where = {});
  explicit SGD(const std::vector<Group<SGDOptions>>& groups, Where where = {});

 private:
  void apply(const Update& update) const override;
  bool cannot_fail(const Tensor& parameter) const override;
  std::vector<SGDOptions> options_;
};

}  // namespace reel::optim
