#pragma once

#include <optional>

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

// These two take x [batch, channels, size...], and an optional weight and bias [channels].

/// Normalises each sample's channels in `groups` groups. One group for each is instance norm.
Tensor group_norm(const Tensor& x, Dim groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5, Where where = {});

/// What batch norm remembers. All are constants.
struct RunningStatistics {
  /// Each is [channels].
  Tensor mean{};
  Tensor variance{};
  /// This optional i64 scalar counts the updates.
  Tensor batches{};
};

struct BatchNormCallOptions {
  RunningStatistics running{};
  bool training = false;
  /// The batch's share in each update. With none, all batches count equally.
  std::optional<double> momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel by the running statistics. In training, or if there are none, it takes
/// the batch's own, and throws if that has one value for each channel.
/// In training it also writes to the running ones: they move towards the batch's mean and unbiased
/// variance, but not for an empty batch, nor when `checkpoint` runs its block again.
Tensor batch_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormCallOptions& options = {}, Where where = {});

}  // namespace reel
