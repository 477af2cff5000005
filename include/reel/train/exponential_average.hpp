#pragma once

#include "reel/named_tensors.hpp"

namespace reel::train {

/// The exponential moving average (EMA) of a model's weights. After t updates, the weights of
/// update i count in proportion to decay^(t - i), so the initial values do not linger in it.
class ExponentialAverage {
 public:
  /// Follows `weights`, such as `model.state()`. Throws unless `decay` is in [0, 1).
  ExponentialAverage(NamedTensors weights, double decay, Where where = {});
  ExponentialAverage(const ExponentialAverage&) = delete;
  ExponentialAverage& operator=(const ExponentialAverage&) = delete;

  /// Takes in the weights as they are now. Call it after the optimizer's step.
  void update(Where where = {});

  /// Handles to the averages, under the weights' names, to `save` or to `assign` to a model. They
  /// are f32 or f64. A tensor that is not floating is a copy of its last value.
  NamedTensors weights() const { return averages_; }
  /// Handles to all that it must remember, named "ema.*". Add them to a run's `TrainingState`.
  NamedTensors state() const;

 private:
  NamedTensors followed_;
  NamedTensors averages_;
  Tensor updates_;
  double decay_;
};

}  // namespace reel::train
