#include "models/task_head.hpp"

#include <cmath>

#include "layers/checks.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

Tensor pool_sequence(const Tensor& x, Dim first, Pooling mode) {
  const Dim length = x.size(-2);
  switch (mode) {
    case Pooling::first: return select(x, -2, 0);
    case Pooling::last: return select(x, -2, -1);
    case Pooling::max: return max(x, {-2});
    case Pooling::mean: return mean(x, {-2});
    case Pooling::mean_sqrt_length: return sum(x, {-2}) / std::sqrt(static_cast<double>(length));
    case Pooling::weighted_mean: {
      const Tensor weights = cast(arange(first + 1, first + 1 + length, x.device()), x.dtype());
      return sum(x * unsqueeze(weights, 1), {-2}) / sum(weights);
    }
  }
  refuse("there is no such pooling");
}

void resolve_head(Head& head, HeadOptions& layers, Dim dim) {
  const bool has_labels = head.task == Task::classify || head.task == Task::tag;
  require(!has_labels || !head.labels.empty(), "a head that classifies or tags needs labels");
  require(has_labels || head.labels.empty(), "only a head that classifies or tags has labels");
  require(std::ssize(head.labels) <= most_labels, "{} labels are over the limit of {}",
          head.labels.size(), most_labels);
  require(head.task == Task::classify || head.problem == Problem::single_label,
          "only a head that classifies has a problem other than single_label");
  // The softmax of one logit is always 1.
  if (head.task == Task::classify && head.labels.size() == 1 &&
      head.problem == Problem::single_label) {
    head.problem = Problem::regression;
  }

  require(is_pooled(head.task) || layers.pooling.empty(),
          "pooling is set, but the task has an output for each token");
  require(head.task == Task::embed || !layers.normalize,
          "normalize is set, but the task is not embed");
  require_probability("input_dropout", layers.input_dropout);
  require_probability("the head's dropout", layers.dropout);
  if (is_pooled(head.task) && layers.pooling.empty()) {
    layers.pooling = {head.task == Task::embed ? Pooling::mean : Pooling::first};
  }
  Dim width = is_pooled(head.task) ? product(dim, std::ssize(layers.pooling)) : dim;
  for (HeadLayer& layer : layers.dense) {
    width = layer.dim = size_or("a dense layer's dim", layer.dim, width);
  }
}

Tensor pool(const Tensor& x, const std::vector<Dim>& boundaries, const std::vector<Dim>& starts,
            const std::vector<Pooling>& modes) {
  std::vector<Dim> lengths;
  lengths.reserve(starts.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    lengths.push_back(boundaries[i + 1] - boundaries[i]);
  }
  // One split, and not a slice for each, so that backward fills x's gradient once.
  const std::vector<Tensor> sequences = split(x, 0, lengths);
  std::vector<Tensor> vectors;
  vectors.reserve(starts.size() * modes.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Dim first = starts[i] - boundaries[i];
    const Tensor kept = first > 0 ? slice(sequences[i], 0, first, lengths[i]) : sequences[i];
    for (const Pooling mode : modes) vectors.push_back(pool_sequence(kept, first, mode));
  }
  return reshape(stack(vectors, 0), {std::ssize(starts), -1});
}

TaskHead::TaskHead(const Scope& scope, Dim dim, Dim logits, const HeadOptions& layers,
                   const LayerNormOptions& norm)
    : Module(scope, "TaskHead"),
      input_dropout_(scope["input_dropout"], layers.input_dropout),
      dropout_(scope["dropout"], layers.dropout),
      normalizes_(layers.normalize),
      output_dim_(dim * std::max<Dim>(std::ssize(layers.pooling), 1)) {
  for (const HeadLayer& layer : layers.dense) {
    dense_.emplace_back(scope["dense"][std::ssize(dense_)], output_dim_, layer.dim,
                        DenseOptions{.activation = layer.activation, .bias = layer.bias});
    output_dim_ = layer.dim;
  }
  if (layers.norm) norm_.emplace(scope["norm"], output_dim_, norm);
  if (logits == 0) return;
  output_.emplace(scope["output"], output_dim_, logits, LinearOptions{.bias = layers.logit_bias});
  output_dim_ = logits;
}

Tensor TaskHead::operator()(Tensor x, const Pass& pass) const {
  const Frame frame = enter({});
  x = input_dropout_(x, pass);
  for (const Dense& dense : dense_) x = dense(x, pass);
  if (norm_) x = (*norm_)(x);
  x = dropout_(x, pass);
  if (normalizes_) x = x / sqrt(maximum(sum(x * x, {-1}, {.keep_dims = true}), 1e-24));
  return output_ ? (*output_)(x, pass) : x;
}

}  // namespace reel::nn::detail
