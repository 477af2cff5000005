#pragma once

#include <array>
#include <vector>

#include "reel/optim/optimizer.hpp"

// The rule and defaults are PyTorch's, but the iteration runs in the parameter's dtype, not bf16.
namespace reel::optim {

/// The factor on the step of a matrix [rows, columns]. original: sqrt(max(1, rows / columns)).
/// match_adamw: 0.2 * sqrt(max(rows, columns)), so that AdamW's learning rate carries over.
enum class MuonScaling { original, match_adamw };

struct MuonOptions {
  double learning_rate = 1e-3;
  double momentum = 0.95;
  bool nesterov = true;
  /// Shrinks the parameter by learning_rate * weight_decay of itself in each step.
  double weight_decay = 0.1;
  MuonScaling scaling = MuonScaling::original;
  /// Each Newton-Schulz iteration maps a singular value s to a s + b s^3 + c s^5.
  Dim iterations = 5;
  std::array<double, 3> coefficients{3.4445, -4.7750, 2.0315};
  /// The least norm by which the momentum is divided before the first iteration.
  double eps = 1e-7;
};

/// Steps by the momentum with its singular values moved near 1. It is for the matrices of hidden
/// layers, and throws on a parameter of another rank: give those, and embeddings, to AdamW.
class Muon final : public Optimizer {
 public:
  explicit Muon(const NamedTensors& parameters, const MuonOptions& options = {}, Where where = {});
  explicit Muon(const std::vector<Group<MuonOptions>>& groups, Where where = {});

 private:
  void apply(const Update& update) const override;
  bool cannot_fail(const Tensor& parameter) const override;
  void apply_all(const std::vector<Update>& updates) const override;
  std::vector<MuonOptions> options_;
};

}  // namespace reel::optim
