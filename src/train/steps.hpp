#pragma once

#include <functional>
#include <optional>

#include "reel/nn/pretrained.hpp"
#include "reel/optim/optimizer.hpp"
#include "reel/train/run.hpp"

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
