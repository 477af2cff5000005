#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "reel/nn/attention.hpp"
#include "reel/nn/stack.hpp"

namespace reel::nn::detail {

using HeadsHook = std::function<Heads(Heads)>;

/// The rotary positions (RoPE) of a stack's self-attention sublayers. Those with the same base and
/// scaling share their angles.
class RotaryLayers {
 public:
  /// `options` are resolved.
  explicit RotaryLayers(const StackOptions& options);

  /// Each sublayer's `process_heads` for the new tokens x, or none if the stack is not rotary.
  /// The keys may start with up to `remembered` tokens of memories.
  std::vector<HeadsHook> hooks(const Tensor& x, const StackInputs& inputs, Dim remembered) const;

 private:
  Dim dims_;
  double xpos_scale_base_;
  std::vector<RotationOptions> distinct_;
  /// Each sublayer's place in `distinct_`, if it has rotary positions.
  std::vector<std::optional<std::size_t>> places_;
};

}  // namespace reel::nn::detail
