#pragma once

#include <vector>

#include "reel/optim/optimizer.hpp"

// The rules and defaults are PyTorch's.
namespace reel::optim {

struct RMSpropOptions {
  double learning_rate = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double momentum = 0;
  /// Adds weight_decay * parameter to the gradient.
  double weight_decay = 0;
};

/// Divides the gradient by the root of the running mean of its square.
class RMSprop final : public Optimizer {
 public:
  explicit RMSprop(const NamedTensors& parameters, const RMSpropOptions& options = {},
                   Where where = {});
  explicit RMSprop(const std::vector<Group<RMSpropOptions>>& groups, Where where = {});

 private:
  void apply(const Update& update) const override;
  bool cannot_fail(const Tensor& parameter) const override;
  std::vector<RMSpropOptions> options_;
};

struct AdagradOptions {
  double learning_rate = 1e-2;
  double eps = 1e-10;
  /// Adds weight_decay * parameter to the gradient.
  double weight_decay = 0;
};

/// Divides the gradient by the root of the sum of its squares so far.
class Adagrad final : public Optimizer {
 public:
  explicit Adagrad(const NamedTensors& parameters, const AdagradOptions& options = {},
                   Where where = {});
  explicit Adagrad(const std::vector<Group<AdagradOptions>>& groups, Where where = {});

 private:
  void apply(const Update& update) const override;
  bool cannot_fail(const Tensor& parameter) const override;
  std::vector<AdagradOptions> options_;
};

}  // namespace reel::optim
