#pragma once

#include <string>

#include "reel/nn/stack.hpp"

// What the rarer groups of StackOptions mean for a stack as a whole. `options` have their defaults.
namespace reel::nn::detail {

/// Throws if the groups contradict each other or the other options.
void check_variants(const StackOptions& options, bool causal);

/// The sublayers' order under `par_ratio`, for `depth` times `block`. Throws if there is none.
std::string par_order(std::string block, Dim depth, Dim ratio);

inline bool is_rotary(const StackOptions& o) {
  return o.positions == Positions::rotary || o.position_variants.also_rotary;
}

/// What holds for one sublayer, once its overrides are applied.
struct SublayerSettings {
  double layer_dropout = 0;
  Dim shift_tokens = 0;
  bool causal = false;
};

SublayerSettings sublayer_settings(const StackOptions& options, std::size_t index, bool causal);

}  // namespace reel::nn::detail
