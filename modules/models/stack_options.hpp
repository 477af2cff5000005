#pragma once

#include <string>

#include "reel/nn/stack_options.hpp"

namespace reel::nn::detail {

void fill_defaults(StackOptions& options);

/// Fills in every default. Throws if options contradict each other.
StackOptions resolved(StackOptions options, bool causal);

/// Returns a letter for each sublayer: a is self-attention, c cross-attention and f feed-forward.
std::string sublayer_order(const StackOptions& options);

}  // namespace reel::nn::detail
