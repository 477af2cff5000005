#pragma once

#include "common/checkpoints.hpp"
#include "data.hpp"

namespace example {

/// Trains `parameters` from the checkpoints' step to the run's last.
History train(const nn::LanguageModel& model, const reel::NamedTensors& parameters,
              const std::vector<Example>& data, const FinetuneFlags& flags, optim::AdamW& optimizer,
              Checkpoints& checkpoints);

}  // namespace example
