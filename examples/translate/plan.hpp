#pragma once

#include "commands.hpp"

namespace example {

/// Some batches, and the number of tokens that they predict.
struct Share {
  std::vector<reel::TokenBatch> batches{};
  double tokens = 0;
};

/// An epoch's batches are shared out evenly among its steps.
Share share_of_step(reel::TokenBatches& data, Dim step, Dim steps_per_epoch);

/// What a run will train on, and for how long.
struct Plan {
  reel::TokenBatches data;
  Share validation{};
  Dim steps_per_epoch = 0;
  Dim steps = 0;
  /// The mean of a step's target tokens.
  Dim tokens_per_step = 0;
  reel::Metadata identity{};
};

Plan make_plan(const Translator& translator, const Corpora& corpora, const TrainFlags& flags);

}  // namespace example
