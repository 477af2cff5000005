#pragma once

#include <functional>

#include "pretrained/rope.hpp"

// What the families that descend from Llama share: RMSNorm, RoPE, grouped-query attention and a
// gated feed-forward.
namespace reel::nn::detail {

/// The modules of one layer, under Llama's names.
std::vector<StoredModule> llama_layer();

/// Reads the sizes, and leaves out biases, sliding windows and the settings of RoPE.
Architecture llama_skeleton(const Settings& config, const std::vector<StoredModule>& layer,
                            const char* activation_key = "hidden_act");

/// Reads one set of RoPE settings for all layers, which turn whole heads.
void use_whole_head_rope(Architecture& architecture, const Settings& config);

/// Both of those, with Llama's names.
Architecture llama_like(const Settings& config);

/// Each layer's sliding window: `window` where layer_types says sliding_attention, or where
/// `slides` does if the config has no such list. 0 is no window.
std::vector<Dim> layer_windows(const Settings& config, Dim window,
                               const std::function<bool(Dim layer)>& slides);

}  // namespace reel::nn::detail
