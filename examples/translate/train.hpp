#pragma once

#include "common/progress.hpp"
#include "epochs.hpp"
#include "plan.hpp"

namespace example {

/// For each target token, without dropout.
double mean_loss(const Translator& translator, const Share& share);

/// Trains until the plan ends or the validation loss stops falling.
History train(const Translator& translator, Plan& plan, Epochs& epochs, const TrainFlags& flags);

}  // namespace example
