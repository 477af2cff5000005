#pragma once

#include "core/fused_kernels.hpp"
#include "reel/tensor.hpp"

// SGD, RMSprop, Adagrad and Muon share this update. DescentRule gives its formula.
namespace reel::detail {

/// A Descent is one parameter's update. Its tensors are DescentCall's, and undefined where that has
/// none.
struct Descent {
  Tensor parameter{}, gradient{}, scale{}, mean_square{}, momentum{}, direction{};
  DescentRule rule{};
};

/// Returns a Descent with the parameter and the gradient of an optimizer's Update.
Descent descent_of(const auto& update, const DescentRule& rule) {
  return {.parameter = update.parameter,
          .gradient = update.unscaled_gradient,
          .scale = update.scale,
          .rule = rule};
}

/// Says whether `descend` needs no memory for this parameter, given contiguous tensors on its
/// device.
bool descends_in_place(const Tensor& parameter);

/// Returns the direction that the rule gives by itself. Nothing is written.
Tensor direction_of(const Descent& descent);

/// Writes the parameter and its buffers.
void descend(const Descent& descent);

}  // namespace reel::detail
