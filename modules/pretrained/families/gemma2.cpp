#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "pretrained/families/gemma.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view gemma2_defaults = R"({
  "vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 8192,
  "tie_word_embeddings": true, "sliding_window": 4096, "final_logit_softcapping": 30.0,
  "attn_logit_softcapping": 50.0, "pad_token_id": 0, "eos_token_id": 1})";

/// With sandwich norms, post_attention_layernorm really is the norm of attention's output.
std::vector<StoredModule> gemma_layer() {
  std::vector<StoredModule> layer = llama_layer();
  for (StoredModule& module : layer) {
    if (module.name == "post_attention_layernorm") module.parts = {"a.output_norm"};
  }
  layer.push_back({"pre_feedforward_layernorm", {"f.norm"}});
  layer.push_back({"post_feedforward_layernorm", {"f.output_norm"}});
  return layer;
}

Architecture read_gemma2(const Settings& config) {
  Architecture architecture = gemma_skeleton(config, 2);
  use_whole_head_rope(architecture, config);
  architecture.language_model().decoder.scores.soft_cap =
      config.number("attn_logit_softcapping", 0);
  return architecture;
}

nlohmann::json cap_json(double cap) { return cap > 0 ? nlohmann::json(cap) : nlohmann::json(); }

nlohmann::json write_gemma2(const LanguageModelOptions& model, Dim length) {
  nlohmann::json config = gemma_config(model, length, "Gemma2ForCausalLM");
  config["attn_logit_softcapping"] = cap_json(model.decoder.scores.soft_cap);
  return config;
}

}  // namespace

Architecture gemma_skeleton(const Settings& config, Dim period) {
  config.expect_off({"use_bidirectional_attention"});
  Architecture architecture = llama_skeleton(config, gemma_layer(), "hidden_activation");
  LanguageModelOptions& model = architecture.language_model();
  StackOptions& stack = model.decoder;
  model.embedding_scale = std::sqrt(stack.dim);
  model.logit_soft_cap = config.number("final_logit_softcapping", 0);
  stack.attention_bias = config.flag("attention_bias", false);
  stack.norm_position = NormPosition::sandwich;
  stack.norm_weights.zero_centered = true;
  const double scalar = config.number("query_pre_attn_scalar", 256);
  config.expect(scalar > 0, "query_pre_attn_scalar", "which is not positive");
  stack.scores.scale = 1 / std::sqrt(scalar);
  stack.windows = layer_windows(config, config.size("sliding_window", 0),
                                [&](Dim layer) { return (layer + 1) % period != 0; });
  return architecture;
}

nlohmann::json gemma_config(const LanguageModelOptions& model, Dim length, const char* class_name) {
  const StackOptions& stack = model.decoder;
  require_heads_divide_dim(stack);
  nlohmann::json config = llama_config(model, length, class_name, "hidden_activation");
  config["attention_bias"] = has_attention_bias(stack);
  config["final_logit_softcapping"] = cap_json(model.logit_soft_cap);
  // transformers takes only a whole number.
  const double scalar = std::pow(layer_of_kind(stack, false).scale, -2);
  config["query_pre_attn_scalar"] = std::lround(std::clamp(scalar, 1.0, 1e9));
  write_layer_windows(config, stack);
  return config;
}

const Family gemma2_family{"gemma2", gemma2_defaults, read_gemma2, write_gemma2};

}  // namespace reel::nn::detail
