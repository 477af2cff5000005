#pragma once

#include "corpus.hpp"
#include "recipe.hpp"

namespace example {

struct TrainFlags {
  RunFlags run{};
  std::string text{};
  std::string preset = "modern";
};

/// All of `train` but its loop, which data_parallel has another of.
struct Training {
  /// Reads the text, and makes the model and its optimizers.
  explicit Training(const TrainFlags& chosen);

  reel::Metadata identity() const;
  /// Opens the output folder, restores the run if it is there, and says what will be trained.
  std::unique_ptr<train::Run> open_run() const;
  /// The mean loss of predicting each next character, at `places` [batch, n] of `text`.
  Tensor loss_at(const Tensor& text, const Tensor& places, const nn::Pass& pass) const;
  /// Saves and evaluates the model, and shows a sample.
  void report(train::Run& run) const;

  TrainFlags flags;
  Recipe recipe;
  Corpus corpus;
  CharModel model;
  Optimizers optimizers;
};

/// Trains on one process.
void train_command(const TrainFlags& flags);

}  // namespace example
