#pragma once

#include "models/history.hpp"
#include "models/sublayer.hpp"

// Memories of an earlier segment, as in Transformer-XL. The history counts those of the sublayer
// that has the most as its first tokens, and every other sublayer leaves out what it lacks.
namespace reel::nn::detail {

/// The memories must fit x [batch, n, dim] and the stack. Returns the most tokens that one has.
Dim check_memories(const Tensor& x, const StackInputs& inputs, const StackOptions& options);

/// Starts an empty history with the call's memories, if it has any.
void remember(History& history, const Tensor& x, const StackInputs& inputs);

/// Puts the `count` positions that lead up to the first of `positions` [..., n] before them.
Tensor with_earlier_positions(const Tensor& positions, Dim count);

/// Readies the inputs of self-attention sublayer `layer`. `given` are the memories that are not in
/// a cache yet.
void give_memory(SublayerInputs& inputs, std::size_t layer, const History& history,
                 const std::vector<Tensor>& given);

}  // namespace reel::nn::detail
