#pragma once

#include <span>
#include <vector>

#include "mpi/communicator.hpp"

// Batch norm's running statistics drift apart, as each rank moves its own by its own batches.
namespace reel::detail {

/// This rank's weight for each tensor of `state`: its tokens if that one has drifted here, or 0.
std::vector<double> drift_weights(const NamedTensors& state, double tokens);

/// Gives each tensor that has drifted on any rank the weighted mean over those ranks. `totals` is
/// the sum of all ranks' `weights`. All ranks call it, and communicate only if one has drifted.
void average_drifted(Communicator& communicator, const NamedTensors& state,
                     std::span<const double> weights, std::span<const double> totals);

}  // namespace reel::detail
