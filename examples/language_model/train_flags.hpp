#pragma once

#include "common/run_flags.hpp"
#include "training.hpp"

namespace example {

inline void add_train_flags(CLI::App& command, TrainFlags& flags) {
  command.add_option("--text", flags.text, "A text file; by default, reel's own docs and headers")
      ->check(not_empty());
  command
      .add_option("--preset", flags.preset, "The model, its optimizers and the default of --steps")
      ->check(CLI::IsMember(presets))
      ->capture_default_str();
  add_run_flags(command, flags.run);
  add_adam_state_flag(command, flags.run);
}

}  // namespace example
