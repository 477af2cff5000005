#include <nlohmann/json.hpp>

#include "pretrained/llama_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view qwen2_defaults = R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "hidden_act": "silu",
  "max_position_embeddings": 32768, "sliding_window": 4096})";

Architecture read_qwen2(const Settings& config) {
  Architecture architecture = llama_like(config);
  StackOptions& stack = architecture.language_model().decoder;
  stack.attention_bias = true;
  stack.attention_output_bias = false;
  const Dim window =
      config.flag("use_sliding_window", false) ? config.size("sliding_window", 0) : 0;
  stack.windows = layer_windows(config, window, [&](Dim layer) {
    return window > 0 && layer >= config.size("max_window_layers", 28, 0);
  });
  return architecture;
}

nlohmann::json write_qwen2(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = llama_config(model, length, "Qwen2ForCausalLM");
  config["use_sliding_window"] = write_layer_windows(config, model.decoder);
  return config;
}

}  // namespace

const Family qwen2_family{"qwen2", qwen2_defaults, read_qwen2, write_qwen2};

}  // namespace reel::nn::detail
