#include <cmath>
#include <nlohmann/json.hpp>

#include "pretrained/llama_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view phi3_defaults = R"({
  "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 4096,
  "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
  "pad_token_id": 32000, "eos_token_id": 32000})";

/// Phi-3 is Llama with fused projections, LongRoPE, and rotary positions on a part of each head.
Architecture read_phi3(const Settings& config) {
  Architecture architecture = llama_skeleton(
      config,
      {{"input_layernorm", {"a.norm"}},
       {"self_attn.qkv_proj", {"a.attention.query", "a.attention.key", "a.attention.value"}},
       {"self_attn.o_proj", {"a.attention.output"}},
       {"post_attention_layernorm", {"f.norm"}},
       {"mlp.gate_up_proj", {"f.feed_forward.gate", "f.feed_forward.up"}},
       {"mlp.down_proj", {"f.feed_forward.down"}}});
  StackOptions& stack = architecture.language_model().decoder;
  stack.window = config.size("sliding_window", 0);
  stack.branch_dropout = config.probability("resid_pdrop", 0);

  const Settings rope = rope_settings(config);
  const char* key = "partial_rotary_factor";
  const Settings& place = rope.has(key) ? rope : config;
  stack.rotary_dims =
      static_cast<Dim>(static_cast<double>(stack.head_dim) * place.probability(key, 1));
  place.expect(stack.rotary_dims > 0 && stack.rotary_dims % 2 == 0, key,
               "which does not leave whole pairs of channels");
  // The first releases called LongRoPE su or yarn.
  std::string type = rope_type(rope);
  if (type == "su" || type == "yarn") type = "longrope";
  use_rope(architecture,
           read_rope(config, rope, type, config.number("rope_theta", 1e4), stack.rotary_dims));
  return architecture;
}

nlohmann::json write_phi3(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = llama_config(model, length, "Phi3ForCausalLM");
  const StackOptions& stack = model.decoder;
  const AttentionSettings layer = layer_of_kind(stack, true);
  config["sliding_window"] = layer.window > 0 ? nlohmann::json(layer.window) : nlohmann::json();
  config["resid_pdrop"] = stack.branch_dropout;
  // Readers round down, so a share that is not exact in binary must lie above its true value.
  const double share = static_cast<double>(stack.rotary_dims) / static_cast<double>(stack.head_dim);
  const bool is_short =
      static_cast<Dim>(share * static_cast<double>(stack.head_dim)) < stack.rotary_dims;
  config["partial_rotary_factor"] = is_short ? std::nextafter(share, 1.0) : share;
  const bool is_long = layer.rotary_scaling.rule == RotaryRule::long_rope;
  config["original_max_position_embeddings"] =
      is_long ? layer.rotary_scaling.original_length : length;
  if (!is_long) config["rope_scaling"] = nullptr;
  return config;
}

}  // namespace

const Family phi3_family{"phi3", phi3_defaults, read_phi3, write_phi3};

}  // namespace reel::nn::detail
