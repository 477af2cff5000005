#pragma once

#include <string>

#include "common/example.hpp"

namespace example {

inline constexpr Dim widest_beam = 1000;

/// Everything that a run is made from, but for its data and seed. It is saved with the model.
struct Recipe {
  Dim merges = 0;
  /// The most tokens of a sentence, its end token among them.
  Dim max_length = 256;

  // The model: the knobs of the paper's Table 3. A width of 0 is dim / heads.
  Dim depth = 0;
  Dim dim = 0;
  Dim ff_dim = 0;
  Dim heads = 0;
  Dim head_dim = 0;
  Dim value_head_dim = 0;
  double dropout = 0;
  double smoothing = 0.1;
  bool learned_positions = false;

  /// A step adds up the gradients of so many batches of `batch_tokens`, padding included.
  Dim batches_per_step = 1;
  Dim batch_tokens = 1024;
  /// Reached after the warm-up. With 0 it is the paper's, 1 / sqrt(dim * warmup).
  double learning_rate = 0;
  Dim warmup = 0;
  double adam_eps = 1e-9;
  Dim steps = 0;
  /// Training stops after so many epochs without a lower validation loss.
  Dim patience = 10;
  Dim averaged_epochs = 0;

  // Decoding. The length penalty is t^alpha, or else the paper's.
  Dim beam = 4;
  double alpha = 0.6;
  bool power_penalty = false;
};

/// "tiny", "base", "big" or "dates".
Recipe preset_recipe(const std::string& name);

nn::TransformerOptions model_options(const Recipe& recipe, Dim vocab);
optim::AdamOptions adam_options(const Recipe& recipe);

reel::Metadata to_metadata(const Recipe& recipe);
/// The recipe that was saved with a model's weights.
Recipe load_recipe(const std::string& weights);

}  // namespace example
