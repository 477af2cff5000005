#pragma once

#include "char_model.hpp"

namespace example {

struct SampleFlags {
  std::string prompt{};
  Dim max_tokens = 500;
  Dim samples = 1;
  nn::SamplingOptions options{.temperature = 0.8};
  Dim seed = 1;
};

/// Prints the prompt with each of its continuations.
void print_samples(const CharModel& model, const SampleFlags& flags);

}  // namespace example
