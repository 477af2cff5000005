#pragma once

#include <optional>
#include <vector>

#include "reel/nn/text_encoder.hpp"

namespace reel::nn::detail {

/// The labels are written out in configs and messages, so their number is bounded.
inline constexpr Dim most_labels = 1'000'000;

/// Whether the task's output has a row for each sequence, and not for each token.
inline bool is_pooled(Task task) { return task == Task::embed || task == Task::classify; }

/// Fills in the defaults of a head on hidden states of width `dim`. Throws if it does not suit its
/// task.
void resolve_head(Head& head, HeadOptions& layers, Dim dim);

inline LayerNormOptions layer_norm_of(const StackOptions& o) {
  return {.eps = o.norm_eps, .bias = o.norm_bias};
}

/// Maps x [..., length, dim] to [..., dim]. Its first row is the sequence's token number `first`.
Tensor pool_sequence(const Tensor& x, Dim first, Pooling mode);

/// Maps the rows of x [tokens, dim] to [sequences, modes * dim]. Sequence i is its rows from
/// `starts[i]` up to `boundaries[i + 1]`, and its result depends on no others.
Tensor pool(const Tensor& x, const std::vector<Dim>& boundaries, const std::vector<Dim>& starts,
            const std::vector<Pooling>& modes);

/// The steps of HeadOptions that follow the pooling.
class TaskHead final : public Module {
 public:
  /// `layers` are resolved. With 0 `logits` there is no last Linear.
  TaskHead(const Scope& scope, Dim dim, Dim logits, const HeadOptions& layers,
           const LayerNormOptions& norm);

  Tensor operator()(Tensor x, const Pass& pass) const;

  Dim output_dim() const { return output_dim_; }

 private:
  Dropout input_dropout_;
  std::vector<Dense> dense_;
  std::optional<LayerNorm> norm_;
  Dropout dropout_;
  bool normalizes_;
  std::optional<Linear> output_;
  Dim output_dim_;
};

}  // namespace reel::nn::detail
