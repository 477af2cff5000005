#pragma once

#include <functional>
#include <map>
#include <string>

#include "reel/reel.hpp"

namespace reel::bench {

struct Workload {
  Dim vocab = 0, dim = 0, depth = 0, heads = 0, batch = 0, length = 0, steps = 0;

  /// Of one step's matrix products. Attention counts its causal half only.
  double flops() const {
    const Dim weights = 12 * depth * dim * dim + vocab * dim;
    return static_cast<double>(6 * (weights + depth * length * dim) * batch * length);
  }
};

/// Those of workloads.json.
std::map<std::string, Workload> workloads();

/// How one of several ranks differs from a process on its own.
struct Sharing {
  Dim rank = 0;
  std::function<Gradients(const Tensor& loss)> backward{};
};

/// GPT-2's model, trained on scattered tokens through the public API.
class Training {
 public:
  explicit Training(const Workload& workload, double attention_dropout = 0,
                    optim::AdamState adam_state = optim::AdamState::full);

  /// Runs forward, backward, clipping and AdamW, and returns the seconds that they took.
  double step(const Sharing& sharing = {});

  /// The same on one batch, however often it is called. Returns the loss.
  double repeat_batch();

  double loss() const { return loss_; }
  NamedTensors state() const { return model_.state(); }
  Dim parameters() const { return parameters_.numel(); }

 private:
  Workload workload_;
  nn::LanguageModel model_;
  NamedTensors parameters_;
  optim::AdamW optimizer_;
  Dim steps_ = 0;
  double loss_ = 0;
};

}  // namespace reel::bench
