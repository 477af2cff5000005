#pragma once

#include <string>
#include <vector>

#include "common/example.hpp"

namespace example {

/// What a run remembers of its epochs: their validation losses, and the weights of the last few.
class Epochs {
 public:
  /// The weights go in `out`/epochs.
  Epochs(const std::string& out, Dim kept);

  void add(double validation_loss, const reel::NamedTensors& weights);

  Dim count() const { return losses.size(0); }
  /// The epochs since the one with the lowest loss.
  Dim without_gain() const;

  struct Mean {
    reel::NamedTensors weights;
    Dim epochs;
  };
  /// Of the kept epochs, of which `last` is the newest. One whose file is damaged is left out.
  Mean mean_with(const reel::NamedTensors& last) const;

  /// f64, one for each epoch. A checkpoint saves and restores it.
  Tensor losses = reel::zeros({0}, {reel::DType::f64});

 private:
  std::string path(Dim epoch) const;

  std::string folder_;
  Dim kept_;
};

}  // namespace example
