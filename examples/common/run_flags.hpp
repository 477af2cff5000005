#pragma once

#include <CLI/CLI.hpp>

#include "common/example.hpp"
#include "program.hpp"

namespace example {

using program::not_empty;
using program::number;
using program::whole_number;

/// The values in `flags` are the defaults.
inline void add_run_flags(CLI::App& command, RunFlags& flags) {
  command
      .add_option("--out", flags.out, "The folder for the model, its losses and its checkpoints")
      ->check(not_empty())
      ->capture_default_str();
  command.add_option("--steps", flags.steps, "Training steps")
      ->transform(whole_number(1))
      ->default_str(flags.steps > 0 ? std::to_string(flags.steps) : "");
  command.add_option("--seed", flags.seed, "The same seed gives the same run")
      ->transform(whole_number(0, 1e15))
      ->capture_default_str();
  command
      .add_option("--checkpoint-every", flags.checkpoint_every,
                  "Steps between checkpoints; with 0, only at the start, on Ctrl-C and at the end")
      ->transform(whole_number(0))
      ->capture_default_str();
  command.add_flag("--resume", flags.resume, "Go on from the newest checkpoint, if any");
  command.add_flag("--tensorboard", flags.tensorboard, "Also write the losses for TensorBoard");
  command.add_flag("--json", flags.json, "End with the results as one line of JSON");
}

/// This is for the programs that train with AdamW.
inline void add_adam_state_flag(CLI::App& command, RunFlags& flags) {
  const auto choose = [&flags](const std::string& bits) {
    using enum optim::AdamState;
    flags.adam_state = bits == "8" ? bits8 : (bits == "16" ? bits16 : full);
  };
  command
      .add_option_function<std::string>("--adam-bits", choose,
                                        "The bits for each of AdamW's running means")
      ->check(CLI::IsMember({"32", "16", "8"}))
      ->default_str("32");
}

}  // namespace example
