#pragma once

#include "reel/tensor.hpp"

// A loss never broadcasts: its targets must have exactly the shape that it names.
namespace reel {

/// How the losses of single elements are combined. The mean of none is 0.
enum class Reduction { mean, sum, none };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// A target with this value adds nothing, and does not count in the mean.
  Dim ignore_index = -100;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
  /// A constant weight for each class. The mean then divides by the sum of the targets' weights.
  Tensor class_weight{};
};

/// -log softmax(logits)[target], for logits [..., classes] and i64 targets [...].
/// Soft targets are probabilities in the logits' shape and dtype, and give each row the loss
/// -sum(targets * log softmax(logits)). Their mean is over all rows, with class weights too.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {}, Where where = {});

/// cross_entropy(linear(x, weight), targets, options), for x [..., dim] and weight [classes, dim].
/// For a mean or a sum over class ids without class weights, it holds the logits of only a few
/// hundred rows at a time, and computes none for an ignored target.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const CrossEntropyOptions& options = {}, Where where = {});

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// (x - targets)^2.
Tensor mse_loss(const Tensor& x, const Tensor& targets, LossOptions options = {}, Where where = {});

/// |x - targets|.
Tensor l1_loss(const Tensor& x, const Tensor& targets, LossOptions options = {}, Where where = {});

/// The cross-entropy between sigmoid(logits) and target probabilities.
Tensor binary_cross_entropy(const Tensor& logits, const Tensor& targets, LossOptions options = {},
                            Where where = {});

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

/// With d = |x - targets|: d^2 / 2 up to delta, and delta * (d - delta / 2) beyond.
Tensor huber_loss(const Tensor& x, const Tensor& targets, HuberOptions options = {},
                  Where where = {});

struct KlDivergenceOptions {
  Reduction reduction = Reduction::mean;
  /// The targets are log-probabilities too.
  bool log_targets = false;
};

/// sum(targets * (log(targets) - log_probabilities)) for each row of [..., classes], so the mean
/// is over the rows. A target of 0 adds nothing, and a negative one throws.
Tensor kl_divergence(const Tensor& log_probabilities, const Tensor& targets,
                     KlDivergenceOptions options = {}, Where where = {});

}  // namespace reel
