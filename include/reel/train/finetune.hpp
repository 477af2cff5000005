#pragma once

#include <iosfwd>
#include <optional>
#include <string>

#include "reel/modes.hpp"
#include "reel/nn/pretrained.hpp"
#include "reel/train/perplexity.hpp"

namespace reel::train {

struct FinetuneOptions {
  /// The file to learn from, as `read_examples` takes it.
  std::string data{};
  /// A held-out file, which is measured before and after.
  std::string validation{};
  /// The most tokens in an example. With 0 it is 256 of plain text, and the model's context for a
  /// table's row.
  Dim context = 0;

  /// How the model is opened. Its seed also gives the examples' order and the dropout.
  nn::PretrainedOptions model{};
  /// Train low-rank adapters and leave the weights frozen. An adapter that came with the model is
  /// trained further as it is. Without this, such an adapter is merged and all weights are trained.
  std::optional<nn::LoraOptions> lora{};

  Dim steps = 100;
  /// The examples that run together.
  Dim batch = 2;
  /// The batches whose gradients add up to a step. Every target of a step weighs the same.
  Dim batches_per_step = 1;
  /// AdamW's peak rate. It warms up over a twentieth of the steps, and follows a cosine to a tenth.
  /// With 0 it is 5e-5, or 5e-4 with `lora`.
  double learning_rate = 0;
  Precision precision = Precision::full;

  // As in RunOptions.
  Dim checkpoint_every = 100;
  bool resume = true;
  bool stop_on_signals = false;

  // Such as &std::cerr. With neither, nothing is printed.
  std::ostream* progress = nullptr;
  std::ostream* warnings = nullptr;
};

struct FinetuneResult {
  /// The number of values that were trained.
  Dim parameters = 0;
  Dim steps = 0;
  /// The time in the loop, over all the processes that have trained this run.
  double seconds = 0;
  /// The mean training loss of the last few steps.
  double last_loss = 0;
  /// On the validation file, after training.
  std::optional<Perplexity> validation{};
};

/// Trains the language model or the encoder-decoder that Pretrained::load finds at `model`. The
/// folder `out` is a `Run`'s, and at the end also holds the model for transformers, or the adapter
/// for PEFT. Throws before the first step if that would replace a file that is not this run's, or
/// if `out` holds a run with other options, data or base weights.
FinetuneResult finetune(const std::string& model, const std::string& out,
                        const FinetuneOptions& options, Where where = {});

}  // namespace reel::train
