#pragma once

#include <functional>

#include "models/stack_options.hpp"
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

/// The first layer that has a sliding window, or the first that has none. If there is no such
/// layer, it is the first of the other kind.
AttentionSettings layer_of_kind(const StackOptions& stack, bool slides);

/// The keys that `llama_like` reads, for transformers' class of this name.
nlohmann::json llama_config(const LanguageModelOptions& model, Dim length, const char* class_name,
                            const char* activation_key = "hidden_act");

/// The value of attention_bias, which stands for all four projections.
inline bool has_attention_bias(const StackOptions& stack) {
  return stack.attention_bias || *stack.attention_output_bias;
}

/// Writes what `layer_windows` reads. Returns whether any layer slides.
bool write_layer_windows(nlohmann::json& config, const StackOptions& stack);

/// Throws for the sake of those of transformers' classes that insist on it despite their head_dim.
void require_heads_divide_dim(const StackOptions& stack);

}  // namespace reel::nn::detail
