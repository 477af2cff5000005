#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "reel/key.hpp"
#include "reel/nn/scope.hpp"

namespace reel::nn {

/// Says whether a call is for training, and gives its random draws their keys.
/// It does not switch the tape off: NoGrad does.
class Pass {
 public:
  /// Copies share their counts of draws, and are for one thread at a time.
  static Pass training(Key key);
  static Pass inference();

  // Moving copies, so that a training pass never turns into an inference pass.
  Pass(const Pass&) = default;
  Pass& operator=(const Pass&) = default;

  bool is_training() const { return draws_ != nullptr; }

  /// A fresh key, from the pass's key, the scope's path and how often that path has drawn in
  /// this pass. Throws at inference.
  Key draw(const Scope& scope, Where where = {}) const;

  /// Notes a term of the loss that a layer computed on its way, such as a mixture of experts'
  /// balancing loss. It must be a floating scalar. At inference it is dropped.
  void add_loss(const Tensor& term, Where where = {}) const;
  /// `loss` plus the terms that were added since the last call, which the pass then lets go of.
  [[nodiscard]] Tensor total_loss(const Tensor& loss, Where where = {}) const;

  /// A pass with counts of its own, which will draw what this one would draw next. It starts with
  /// no terms of the loss.
  Pass fork() const;

 private:
  struct Draws;
  explicit Pass(std::shared_ptr<Draws> draws) : draws_(std::move(draws)) {}
  std::shared_ptr<Draws> draws_;
};

/// reel::checkpoint for a block that may draw: its second run gets the same dropout masks.
/// The block must capture its input tensors by value.
Tensor checkpoint(std::function<Tensor(const Pass&)> block, const Pass& pass, Where where = {});

}  // namespace reel::nn
