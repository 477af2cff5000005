#pragma once

#include <iosfwd>
#include <optional>
#include <string>

#include "reel/modes.hpp"
#include "reel/nn/pretrained.hpp"
#include "reel/train/evaluate.hpp"

namespace reel::train {

/// For `context`, and from `epochs` to `learning_rate`, 0 stands for a default that suits the job.
struct FinetuneOptions {
  /// What a text encoder is to learn. Other models have one task, and need none. A head is kept if
  /// it is for the task and has all the data's labels. Otherwise the model gets a new one.
  std::optional<nn::Task> task{};
  /// What to learn from, as `evaluate` takes it. For a language model or an encoder-decoder it is
  /// as `read_examples` takes it.
  std::string data{};
  TextColumns columns{};
  MediaOptions media{};
  /// For `classify`. By default the labels decide.
  std::optional<nn::Problem> problem{};
  /// Held-out data. A perplexity is measured before and after, and other scores after each epoch.
  std::string validation{};
  /// The share of the data to score in its place, and not to train on.
  double hold_out = 0;
  /// The most tokens in an example. The default is 256 of plain text, and otherwise the model's.
  Dim context = 0;

  /// How the model is opened, but for its head. Its seed also gives the order and the dropout.
  nn::PretrainedOptions model{};
  /// Train low-rank adapters, by default on every layer but the head, and any task's head. The
  /// weights stay frozen, and an adapter that came with the model is trained further as it is.
  /// Without this, such an adapter is merged and all weights are trained.
  std::optional<nn::LoraOptions> lora{};

  /// The run's length is one of these two. A model that generates text takes 100 steps by default.
  Dim epochs = 0;
  Dim steps = 0;
  /// The examples in a batch.
  Dim batch = 0;
  /// The batches whose gradients add up to a step, in which every target weighs the same. Only a
  /// model that generates text takes several: the others split a batch as their memory needs.
  Dim batches_per_step = 0;
  /// AdamW's peak rate.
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
  /// On the held-out data, after training: those of `evaluate`, or "loss" and "perplexity".
  Scores validation{};
};

/// Trains whatever model Pretrained::load finds at `model`. The folder `out` is a `Run`'s, and at
/// the end also holds the model for transformers, or the adapter for PEFT. Throws before the first
/// step on an option that does not suit the model, if a file that is not this run's would be
/// replaced, or if `out` holds a run with other options, data or base weights.
FinetuneResult finetune(const std::string& model, const std::string& out,
                        const FinetuneOptions& options, Where where = {});

}  // namespace reel::train
