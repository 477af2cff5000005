#pragma once

#include <fmt/format.h>

#include <string>

#include "json_line.hpp"
#include "reel/reel.hpp"
#include "reel/train.hpp"

// What the examples that train have in common: a few flags, and a last line of JSON.
namespace example {

namespace nn = reel::nn;
namespace optim = reel::optim;
namespace train = reel::train;
using program::print_json;
using reel::Dim;
using reel::Key;
using reel::Tensor;

inline constexpr const char* weights_file = "model.safetensors";
/// In a run's identity, the key for the fingerprint of all that it reads, held-out data too.
inline constexpr const char* all_data_key = "all the data";

struct RunFlags {
  std::string out{};
  Dim steps = 0;
  Dim seed = 1;
  Dim checkpoint_every = 500;
  bool resume = false;
  bool tensorboard = false;
  bool json = false;
  /// No flag sets this. Ranks that must stop together watch for signals themselves.
  bool stop_on_signals = true;
  optim::AdamState adam_state = optim::AdamState::full;
};

/// --seed, --steps and --precision, with a program's `own` settings.
reel::Metadata run_identity(const RunFlags& flags, reel::Metadata own = {});

/// Completes `options` from the flags. Progress goes to stdout.
train::RunOptions with_flags(const RunFlags& flags, train::RunOptions options);

}  // namespace example
