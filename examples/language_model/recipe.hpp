#pragma once

#include <map>
#include <memory>

#include "char_model.hpp"

namespace example {

/// A model and the way to train it.
struct Recipe {
  Settings settings{};
  Dim batch = 12;
  Dim steps = 0;
  Dim warmup = 0;
  double learning_rate = 0;
  /// Give the decoder's matrices to Muon, and only the rest to AdamW.
  bool muon = false;
  optim::AdamState adam_state = optim::AdamState::full;
};

/// nanoGPT's recipe for a CPU.
inline constexpr Recipe nanogpt{.steps = 2000, .warmup = 100, .learning_rate = 1e-3};

/// The same size, which learns as much in far fewer steps.
inline constexpr Recipe modern{
    .settings = {.rotary = true, .rms_norm = true, .qk_norm = true, .squared_relu = true},
    .steps = 240,
    .warmup = 20,
    .learning_rate = 0.01,
    .muon = true};

/// An eighth of the size, on more text, which is the quickest way to that loss.
inline constexpr Recipe compact{.settings = {.dim = 64,
                                             .depth = 2,
                                             .heads = 2,
                                             .rotary = true,
                                             .rms_norm = true,
                                             .qk_norm = true,
                                             .squared_relu = true},
                                .batch = 16,
                                .steps = 500,
                                .warmup = 10,
                                .learning_rate = 0.015,
                                .muon = true};

inline const std::map<std::string, Recipe> presets{
    {"compact", compact}, {"modern", modern}, {"nanogpt", nanogpt}};

inline optim::DecayOptions schedule_of(const Recipe& recipe) {
  return {.steps = recipe.steps, .warmup = recipe.warmup, .floor = 0.1};
}

using Optimizers = std::vector<std::unique_ptr<optim::Optimizer>>;

/// Optimizers that between them cover each parameter once.
Optimizers make_optimizers(const Recipe& recipe, const reel::NamedTensors& parameters);

}  // namespace example
