#include <nlohmann/json.hpp>

#include "pretrained/llama_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view qwen3_defaults = R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "hidden_act": "silu",
  "max_position_embeddings": 32768, "sliding_window": 4096})";

/// Qwen3 is Qwen2 with QK-norm, and with biases only on request.
Architecture read_qwen3(const Settings& config) {
  Architecture architecture = qwen2_family.read(config);
  StackOptions& stack = architecture.language_model().decoder;
  stack.qk_norm = true;
  stack.attention_bias = config.flag("attention_bias", false);
  stack.attention_output_bias = stack.attention_bias;
  return architecture;
}

nlohmann::json write_qwen3(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = llama_config(model, length, "Qwen3ForCausalLM");
  config["attention_bias"] = has_attention_bias(model.decoder);
  config["use_sliding_window"] = write_layer_windows(config, model.decoder);
  return config;
}

}  // namespace

const Family qwen3_family{"qwen3", qwen3_defaults, read_qwen3, write_qwen3};

}  // namespace reel::nn::detail
