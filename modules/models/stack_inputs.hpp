#pragma once

#include "reel/nn/stack.hpp"

// Each check throws with the input's name and the shapes that it may have.
namespace reel::nn::detail {

/// `ids` must be i64 [batch, n].
void check_ids(const char* name, const Tensor& ids);

/// x must be [batch, n, dim].
void check_stream(const Tensor& x, const StackOptions& options);

/// The masks and positions must fit x [batch, n, dim], which follows `seen` cached or remembered
/// tokens.
void check_inputs(const Tensor& x, const StackInputs& inputs, const StackOptions& options,
                  Dim seen);

/// A context must be given if and only if the stack cross-attends, and must fit x's batch.
void check_context(const Tensor& x, const StackInputs& inputs, const StackOptions& options);

/// The most tokens in one sequence of x [batch, n, ...], with those of a cache.
Dim longest_sequence(const Tensor& x, const StackInputs& inputs);

/// The positions of the new tokens x [batch, n, ...], given or default: i64 [n] or [batch, n].
Tensor token_positions(const Tensor& x, const StackInputs& inputs);

}  // namespace reel::nn::detail
