#pragma once

#include <vector>

#include "reel/optim/optimizer.hpp"

// The rules and defaults are PyTorch's.
namespace reel::optim {

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Adds weight_decay * parameter to the gradient.
  double weight_decay = 0;
};

/// Steps by the running mean of the gradient over the root of that of its square.
class Adam final : public Optimizer {
 public:
  explicit Adam(const NamedTensors& parameters, const AdamOptions& options = {}, Where where = {});
  explicit Adam(const std::vector<Group<AdamOptions>>& groups, Where where = {});

 private:
  void apply(const Update& update) const override;
  void apply_all(const std::vector<Update>& updates) const override;
  bool cannot_fail(const Tensor& parameter) const override;
  std::vector<AdamOptions> options_;
};

/// How AdamW stores its two running means.
enum class AdamState {
  /// In the parameter's dtype.
  full,
  /// As integers, with a scale for each block of 256, rounded stochastically but repeatably. A
  /// parameter that is not f32, or has fewer than 4,096 elements, keeps its full state.
  bits16,
  bits8,
};

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Shrinks the parameter by learning_rate * weight_decay of itself in each step.
  double weight_decay = 0.01;
  AdamState state = AdamState::full;
};

/// Adam with the weight decay kept apart from the gradient.
class AdamW final : public Optimizer {
 public:
  explicit AdamW(const NamedTensors& parameters, const AdamWOptions& options = {},
                 Where where = {});
  explicit AdamW(const std::vector<Group<AdamWOptions>>& groups, Where where = {});

 private:
  void apply(const Update& update) const override;
  void apply_all(const std::vector<Update>& updates) const override;
  bool cannot_fail(const Tensor& parameter) const override;
  Tensor new_buffer(std::size_t group, std::size_t index, const Tensor& parameter) const override;
  std::vector<AdamWOptions> options_;
};

}  // namespace reel::optim
