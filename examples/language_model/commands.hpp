#pragma once

#include "char_model.hpp"

namespace example {

struct TrainFlags {
  CheckpointFlags checkpoints{};
  RunFlags run{};
  std::string text{};
  std::string preset = "modern";
  std::string out = "runs/language_model";
};

struct SampleFlags {
  std::string model{};
  std::string prompt{};
  Dim max_tokens = 500;
  Dim samples = 1;
  nn::SamplingOptions options{.temperature = 0.8};
  Dim seed = 1;
};

void sample_command(const SampleFlags& flags);

/// Prints the prompt with each of its continuations.
void print_samples(const CharModel& model, const SampleFlags& flags);

}  // namespace example
