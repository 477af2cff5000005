#include <nlohmann/json.hpp>

#include "pretrained/llama_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view mistral_defaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_act": "silu",
  "max_position_embeddings": 131072, "sliding_window": 4096, "eos_token_id": 2})";

/// transformers takes a Mistral with layer_types for a Ministral, which differs in nothing else.
Architecture read_mistral(const Settings& config) {
  Architecture architecture = llama_like(config);
  StackOptions& stack = architecture.language_model().decoder;
  const Dim window = config.size("sliding_window", 0);
  if (config.has("layer_types")) {
    stack.windows = layer_windows(config, window, [](Dim /*layer*/) { return true; });
  } else {
    stack.window = window;
  }
  return architecture;
}

nlohmann::json write_mistral(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = llama_config(model, length, "MistralForCausalLM");
  const Dim window = layer_of_kind(model.decoder, true).window;
  config["sliding_window"] = window > 0 ? nlohmann::json(window) : nlohmann::json();
  return config;
}

nlohmann::json write_ministral(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = llama_config(model, length, "MinistralForCausalLM");
  write_layer_windows(config, model.decoder);
  return config;
}

}  // namespace

const Family mistral_family{"mistral", mistral_defaults, read_mistral, write_mistral};
const Family ministral_family{"ministral", mistral_defaults, read_mistral, write_ministral};

}  // namespace reel::nn::detail
