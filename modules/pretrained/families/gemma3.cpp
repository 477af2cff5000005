#include <nlohmann/json.hpp>

#include "pretrained/families/gemma.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view gemma3_defaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072,
  "tie_word_embeddings": true, "sliding_window": 4096, "pad_token_id": 0, "eos_token_id": 1})";

/// Gemma 3 has QK-norm in place of soft-capped scores, and its sliding layers have a RoPE of their
/// own. Its max_position_embeddings includes the scaling already.
Architecture read_gemma3(const Settings& config) {
  Architecture architecture = gemma_skeleton(config, config.size("sliding_window_pattern", 6));
  StackOptions& stack = architecture.language_model().decoder;
  stack.qk_norm = true;

  const Settings by_layer_type = config.object("rope_parameters");
  const Settings full = by_layer_type.object("full_attention");
  const Settings sliding = by_layer_type.object("sliding_attention");
  const auto read = [&](const Settings& rope, double base) {
    return read_rope(config, rope, rope_type(rope), base, stack.head_dim);
  };
  const Rope global = read(config.is_on("rope_scaling") ? config.object("rope_scaling") : full,
                           full.number("rope_theta", config.number("rope_theta", 1e6)));
  const Rope local = read(sliding, config.number("rope_local_base_freq", 1e4));
  for (const Dim window : stack.windows) {
    const Rope& rope = window > 0 ? local : global;
    stack.per_layer.push_back({.rotary_base = rope.base, .rotary_scaling = rope.scaling});
  }
  return architecture;
}

nlohmann::json write_gemma3(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = gemma_config(model, length, "Gemma3ForCausalLM");
  config["rope_local_base_freq"] = layer_of_kind(model.decoder, true).rotary_base;
  return config;
}

}  // namespace

const Family gemma3_family{"gemma3_text", gemma3_defaults, read_gemma3, write_gemma3};

}  // namespace reel::nn::detail
