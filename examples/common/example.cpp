#include "common/example.hpp"

#include <iostream>

#include "program.hpp"

namespace example {

reel::Metadata run_identity(const RunFlags& flags, reel::Metadata own) {
  own["--seed"] = std::to_string(flags.seed);
  own["--steps"] = std::to_string(flags.steps);
  own["--precision"] = program::precision_in_use();
  return own;
}

train::RunOptions with_flags(const RunFlags& flags, train::RunOptions options) {
  // Version 1 had no such key, and a run that it began goes on without one.
  const auto saved = train::saved_identity(flags.out);
  if (saved && !saved->contains(all_data_key)) options.identity.erase(all_data_key);
  options.steps = flags.steps;
  options.checkpoint_every = flags.checkpoint_every;
  options.resume = flags.resume;
  options.stop_on_signals = flags.stop_on_signals;
  options.progress.stream = &std::cout;
  options.tensorboard = flags.tensorboard;
  return options;
}

}  // namespace example
