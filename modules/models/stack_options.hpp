#pragma once

#include <string>
#include <vector>

#include "reel/nn/stack_options.hpp"

namespace reel::nn::detail {

void fill_defaults(StackOptions& options);

/// Fills in every default. Throws if options contradict each other.
StackOptions resolved(StackOptions options, bool causal);

/// Returns a letter for each sublayer: a is self-attention, c cross-attention and f feed-forward.
std::string sublayer_order(const StackOptions& options);

/// What holds for one self-attention sublayer, once its overrides are applied.
struct AttentionSettings {
  Dim window = 0;
  double scale = 1;
  bool norm = true;
  bool rotary = false;
  double rotary_base = 10000;
  RotaryScaling rotary_scaling{};
};

/// Those of each self-attention sublayer. `options` are resolved.
std::vector<AttentionSettings> attention_settings(const StackOptions& options);

}  // namespace reel::nn::detail
