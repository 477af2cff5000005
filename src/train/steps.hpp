#pragma once

#include <functional>
#include <optional>

#include "reel/nn/pretrained.hpp"
#include "reel/optim/optimizer.hpp"
#include "reel/train/finetune.hpp"
#include "reel/train/run.hpp"
#include "reel/train/split.hpp"

// What all fine-tuning shares, whatever the model and the task.
namespace reel::detail {

/// A step's loss in parts, each of which is differentiated and freed before the next is computed.
using LossParts = std::vector<std::function<Tensor()>>;

struct TrainingSteps {
  std::function<LossParts(Dim step, const nn::Pass& pass)> loss;
  /// The factor on the learning rate.
  std::function<double(Dim step)> schedule;
  /// Called after each step's update, if it is set.
  std::function<void()> after_step{};
};

/// The loop. It clips the gradients to a norm of 1, and logs the loss.
void run_steps(train::Run& run, optim::Optimizer& optimizer, const NamedTensors& parameters,
               Key seed, const TrainingSteps& steps);

/// Moves the share `hold_out` of the rows out of `rows`.
template <class Row>
std::vector<Row> take_held_out(std::vector<Row>& rows, const train::FinetuneOptions& options) {
  std::vector<Row> held_out;
  if (options.hold_out == 0) return held_out;
  const train::Split<std::vector<Dim>> parts =
      train::hold_out(Key(options.model.seed).fold("held out"), std::ssize(rows), options.hold_out);
  std::vector<Row> all = std::exchange(rows, {});
  for (const Dim row : parts.training) rows.push_back(std::move(all[row]));
  for (const Dim row : parts.validation) held_out.push_back(std::move(all[row]));
  return held_out;
}

/// The adapters to train, or nothing if the weights themselves are.
std::optional<nn::Lora> prepare_parameters(nn::Pretrained& pretrained,
                                           const std::optional<nn::LoraOptions>& options);

/// The files that every model, or adapter, is saved as.
std::vector<std::string> saved_names(bool is_adapter);

/// Throws if the save at the end would refuse `out`. Saving may replace any earlier model, but a
/// new run has written none, so what it would replace is added to `outputs` for the Run to refuse.
void claim_saved_names(const nn::Pretrained& pretrained, bool is_adapter, const std::string& out,
                       std::vector<std::string>& outputs);

}  // namespace reel::detail
