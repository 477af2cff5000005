#pragma once

#include <string>
#include <vector>

namespace reel::nn {

/// What a model's last layers make of its hidden states.
enum class Task {
  /// An embedding for each sequence.
  embed,
  /// Sequence classification: a logit for each sequence and label. A cross-encoder has one label.
  classify,
  /// Token classification: a logit for each token and label.
  tag,
  /// Extractive question answering: each token's logits for being the answer's start and its end.
  answer,
  /// Masked language modelling: a logit for each token and each entry of the vocabulary.
  mask,
};

/// What a sequence classifier's logits stand for, which decides its loss: one of the labels, any
/// of them, or a number for each.
enum class Problem { single_label, multi_label, regression };

struct Head {
  Task task = Task::embed;
  /// The outputs' names in order, for `classify` and `tag`. There may be up to a million.
  std::vector<std::string> labels{};
  Problem problem = Problem::single_label;

  friend bool operator==(const Head&, const Head&) = default;
};

}  // namespace reel::nn
