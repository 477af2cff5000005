#include <nlohmann/json.hpp>

#include "pretrained/llama_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view llama_defaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
  "eos_token_id": 2})";

Architecture read_llama(const Settings& config) {
  Architecture architecture = llama_like(config);
  StackOptions& stack = architecture.language_model().decoder;
  stack.attention_bias = config.flag("attention_bias", false);
  stack.ff_bias = config.flag("mlp_bias", false);
  for (const std::string& type : config.texts("layer_types")) {
    config.expect_supported(type == "full_attention", "layer_types");
  }
  return architecture;
}

nlohmann::json write_llama(const LanguageModelOptions& model, Dim length) {
  require_heads_divide_dim(model.decoder);
  nlohmann::json config = llama_config(model, length, "LlamaForCausalLM");
  config["attention_bias"] = has_attention_bias(model.decoder);
  config["mlp_bias"] = model.decoder.ff_bias;
  return config;
}

}  // namespace

const Family llama_family{"llama", llama_defaults, read_llama, write_llama};

}  // namespace reel::nn::detail
