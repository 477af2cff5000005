#pragma once

#include <vector>

#include "reel/nn/stack.hpp"

namespace reel::nn::detail {

/// The tokens that self-attention can see in a call: those of a cache, if any, then the new ones.
struct History {
  /// Adds the new tokens x [batch, n, dim].
  void extend(const Tensor& x, const StackInputs& inputs);

  /// Stands for the stack that it belongs to.
  std::weak_ptr<const void> stack{};
  Dim batch = 0;
  Dim length = 0;
  /// [batch, length] each, and undefined while every token is real, or counts on from 0.
  Tensor mask{};
  Tensor positions{};
  Tensor context_mask{};
  /// One for each sublayer, or none without a cache.
  std::vector<KeyValues> key_values{};
};

}  // namespace reel::nn::detail
