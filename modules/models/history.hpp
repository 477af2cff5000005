#pragma once

#include <vector>

#include "reel/nn/stack.hpp"

namespace reel::nn::detail {

/// The tokens that self-attention can see in a call: those of a cache, if any, then the new ones.
struct History {
  /// Adds the new tokens x [batch, n, dim].
  void extend(const Tensor& x, const StackInputs& inputs);

  /// This identifies the stack that the history belongs to.
  std::weak_ptr<const void> stack{};
  Dim batch = 0;
  Dim length = 0;
  /// The first so many of those are memories, whose positions lead up to the first token's.
  Dim remembered = 0;
  /// How many of them each self-attention sublayer has, if there are memories.
  std::vector<Dim> memory_lengths{};
  /// These are [batch, length], or undefined while every token is real, or counts on from 0.
  Tensor mask{};
  Tensor positions{};
  Tensor context_mask{};
  /// Each sublayer has a KV cache here, if the call has a cache.
  std::vector<KeyValues> key_values{};
  /// A flag is set where that cache holds the context's keys and values.
  std::vector<bool> holds_context{};
  /// With a cache and a token shift, each sublayer keeps its last inputs here.
  std::vector<Tensor> shifted{};
  /// So many rows in a run, such as a sentence's beams, share one row of the context and its mask.
  Dim rows_per_context = 1;
};

}  // namespace reel::nn::detail
