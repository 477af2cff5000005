#include <nlohmann/json.hpp>

#include "pretrained/llama_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view smollm3_defaults = R"({
  "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36,
  "num_attention_heads": 16, "num_key_value_heads": 4, "hidden_act": "silu",
  "max_position_embeddings": 32768, "rope_theta": 2000000.0, "tie_word_embeddings": true,
  "pad_token_id": 128004, "eos_token_id": 128001})";

/// SmolLM3 is Llama with some layers that have no positions (NoPE), and only those may slide.
Architecture read_smollm3(const Settings& config) {
  Architecture architecture = llama_like(config);
  StackOptions& stack = architecture.language_model().decoder;
  stack.attention_bias = config.flag("attention_bias", false);
  stack.ff_bias = config.flag("mlp_bias", false);

  // In spite of its name, the list has a 1 for each layer with RoPE.
  const std::vector<Dim> has_rope = config.ids("no_rope_layers");
  config.expect(has_rope.empty() || std::ssize(has_rope) >= stack.depth, "no_rope_layers",
                "which is not one for each layer");
  const Dim interval = config.size("no_rope_layer_interval", 4);
  for (Dim layer = 0; layer < stack.depth; ++layer) {
    const Dim flag = has_rope.empty() ? (layer + 1) % interval : has_rope[layer];
    stack.per_layer.push_back({.rotary = flag != 0});
  }
  stack.windows = layer_windows(config, config.size("sliding_window", 0), [&](Dim layer) {
    return config.flag("use_sliding_window", false) && !stack.per_layer[layer].rotary;
  });
  return architecture;
}

nlohmann::json write_smollm3(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = llama_config(model, length, "SmolLM3ForCausalLM");
  config["attention_bias"] = has_attention_bias(model.decoder);
  config["mlp_bias"] = model.decoder.ff_bias;
  config["use_sliding_window"] = write_layer_windows(config, model.decoder);
  for (const AttentionSettings& layer : attention_settings(model.decoder)) {
    config["no_rope_layers"].push_back(layer.rotary ? 1 : 0);
  }
  return config;
}

}  // namespace

const Family smollm3_family{"smollm3", smollm3_defaults, read_smollm3, write_smollm3};

}  // namespace reel::nn::detail
