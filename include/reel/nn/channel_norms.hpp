#pragma once

#include <optional>

#include "reel/nn/module.hpp"
#include "reel/ops/norms.hpp"

// Each takes x [batch, channels, size...], with any number of axes in `size`. The weight starts at
// 1 and the bias at 0.
namespace reel::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// A batch's share in the running statistics. With none, all batches count equally.
  std::optional<double> momentum = 0.1;
  bool weight = true;
  bool bias = true;
  /// If not, there are no buffers, and inference too takes the batch's statistics.
  bool track_running_stats = true;
};

/// reel::batch_norm, with the buffers `running_mean`, `running_var` and `num_batches_tracked`.
/// A call in training writes to those, so it must not overlap another call or a save.
class BatchNorm final : public Module {
 public:
  BatchNorm(const Scope& scope, Dim channels, const BatchNormOptions& options = {},
            Where where = {});

  Tensor operator()(const Tensor& x, const Pass& pass, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }
  const Tensor& bias() const& { return bias_; }
  Tensor bias() const&& { return bias(); }
  const RunningStatistics& running() const& { return running_; }
  RunningStatistics running() const&& { return running(); }

 private:
  Dim channels_;
  BatchNormOptions options_;
  Tensor weight_;
  Tensor bias_;
  RunningStatistics running_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool weight = true;
  bool bias = true;
};

/// reel::group_norm. Throws unless `groups` divides `channels`.
class GroupNorm final : public Module {
 public:
  GroupNorm(const Scope& scope, Dim groups, Dim channels, const GroupNormOptions& options = {},
            Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }
  const Tensor& bias() const& { return bias_; }
  Tensor bias() const&& { return bias(); }

 private:
  Dim groups_;
  Dim channels_;
  double eps_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel::nn
