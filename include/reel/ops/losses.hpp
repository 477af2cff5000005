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
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {}, Where where = {});

/// cross_entropy(linear(x, weight), targets, options), for x [..., dim] and weight [classes, dim].
/// For a mean or a sum without class weights, it holds the logits of only a few hundred rows at
/// a time, and computes none for an ignored target.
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

}  // namespace reel
