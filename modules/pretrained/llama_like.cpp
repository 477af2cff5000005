#include "pretrained/llama_like.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/require.hpp"

namespace reel::nn::detail {

std::vector<StoredModule> llama_layer() {
  return {{"input_layernorm", {"a.norm"}},
          {"self_attn.q_proj", {"a.attention.query"}},
          {"self_attn.k_proj", {"a.attention.key"}},
          {"self_attn.v_proj", {"a.attention.value"}},
          {"self_attn.o_proj", {"a.attention.output"}},
          {"self_attn.q_norm", {"a.attention.query_norm"}},
          {"self_attn.k_norm", {"a.attention.key_norm"}},
          {"post_attention_layernorm", {"f.norm"}},
          {"mlp.up_proj", {"f.feed_forward.up"}},
          {"mlp.gate_proj", {"f.feed_forward.gate"}},
          {"mlp.down_proj", {"f.feed_forward.down"}}};
}

Architecture llama_skeleton(const Settings& config, const std::vector<StoredModule>& layer,
                            const char* activation_key) {
  config.require_keys({"vocab_size", "hidden_size", "intermediate_size", "num_attention_heads",
                       "max_position_embeddings"});
  const Dim dim = config.size("hidden_size", 0);
  const Dim heads = config.size("num_attention_heads", 0);
  const StackOptions stack{.dim = dim,
                           .depth = depth_of(config, "num_hidden_layers"),
                           .heads = heads,
                           .head_dim = config.size("head_dim", dim / heads),
                           .kv_heads = config.size("num_key_value_heads", heads),
                           .positions = Positions::rotary,
                           .ff_dim = config.size("intermediate_size", 0),
                           .activation = activation_of(config, activation_key),
                           .glu = true,
                           .ff_bias = false,
                           .norm = Norm::rms,
                           .norm_eps = config.number("rms_norm_eps", 1e-6),
                           .attention_dropout = config.probability("attention_dropout", 0)};
  config.expect(heads % stack.kv_heads == 0, "num_key_value_heads",
                "which does not divide num_attention_heads");
  config.expect(stack.head_dim > 0 && stack.head_dim % 2 == 0, "head_dim",
                fmt::format("and rotary positions cannot turn heads of width {}", stack.head_dim));

  const Dim vocab = config.size("vocab_size", 0);
  const Dim length = config.size("max_position_embeddings", 0);
  Architecture architecture{
      .skeleton = LanguageModelOptions{.vocab = vocab,
                                       .decoder = stack,
                                       .tie = config.flag("tie_word_embeddings", false),
                                       .padding_index = padding_row(config, vocab)},
      .trained_length = length,
      .context_length = length,
      .backbone = "model.",
      .derived = {".rotary_emb.inv_freq"}};
  std::vector<StoredModule>& modules = architecture.modules;
  modules.push_back({"model.embed_tokens", {"tokens"}, WeightLayout::table});
  add_layers(modules, layer, "model.layers", "decoder", "af", stack.depth);
  modules.push_back({"model.norm", {"decoder.final_norm"}});
  modules.push_back({"lm_head", {"head"}});
  return architecture;
}

void use_whole_head_rope(Architecture& architecture, const Settings& config) {
  const Settings rope = rope_settings(config);
  for (const Settings* place : {&config, &rope}) {
    place->expect_supported(place->number("partial_rotary_factor", 1) == 1,
                            "partial_rotary_factor");
  }
  use_rope(architecture, read_rope(config, rope, rope_type(rope), config.number("rope_theta", 1e4),
                                   architecture.language_model().decoder.head_dim));
}

Architecture llama_like(const Settings& config) {
  Architecture architecture = llama_skeleton(config, llama_layer());
  use_whole_head_rope(architecture, config);
  return architecture;
}

std::vector<Dim> layer_windows(const Settings& config, Dim window,
                               const std::function<bool(Dim layer)>& slides) {
  const Dim depth = depth_of(config, "num_hidden_layers");
  std::vector<Dim> windows;
  if (!config.has("layer_types")) {
    for (Dim layer = 0; layer < depth; ++layer) windows.push_back(slides(layer) ? window : 0);
    return windows;
  }
  for (const std::string& type : config.texts("layer_types")) {
    const bool is_sliding = type == "sliding_attention" && window > 0;
    config.expect_supported(is_sliding || type == "full_attention", "layer_types");
    windows.push_back(is_sliding ? window : 0);
  }
  config.expect(std::ssize(windows) == depth, "layer_types", "which is not one for each layer");
  return windows;
}

AttentionSettings layer_of_kind(const StackOptions& stack, bool slides) {
  const std::vector<AttentionSettings> layers = attention_settings(stack);
  const auto found = std::ranges::find_if(
      layers, [&](const AttentionSettings& layer) { return (layer.window > 0) == slides; });
  return found != layers.end() ? *found : layers.empty() ? AttentionSettings() : layers[0];
}

nlohmann::json llama_config(const LanguageModelOptions& model, Dim length, const char* class_name,
                            const char* activation_key) {
  const StackOptions& stack = model.decoder;
  const AttentionSettings global = layer_of_kind(stack, false);
  const RotaryScaling& scaling = global.rotary_scaling;
  return {{"architectures", {class_name}},
          {"vocab_size", model.vocab},
          {"hidden_size", stack.dim},
          {"intermediate_size", stack.ff_dim},
          {"num_hidden_layers", stack.depth},
          {"num_attention_heads", stack.heads},
          {"num_key_value_heads", stack.kv_heads},
          {"head_dim", stack.head_dim},
          {activation_key, activation_name(*stack.activation)},
          {"max_position_embeddings",
           scaling.rule == RotaryRule::dynamic ? scaling.original_length : length},
          {"rms_norm_eps", stack.norm_eps},
          {"rope_theta", global.rotary_base},
          {"rope_scaling", rope_scaling_json(scaling)},
          {"attention_dropout", stack.attention_dropout},
          {"tie_word_embeddings", model.tie},
          {"pad_token_id", padding_id(model.padding_index)}};
}

bool write_layer_windows(nlohmann::json& config, const StackOptions& stack) {
  for (const AttentionSettings& layer : attention_settings(stack)) {
    config["layer_types"].push_back(layer.window > 0 ? "sliding_attention" : "full_attention");
  }
  // transformers may build the sliding mask even if no layer uses it.
  const Dim window = layer_of_kind(stack, true).window;
  config["sliding_window"] = window > 0 ? window : config["max_position_embeddings"].get<Dim>();
  return window > 0;
}

void require_heads_divide_dim(const StackOptions& stack) {
  reel::detail::require(stack.dim % stack.heads == 0, "its heads must divide dim");
}

}  // namespace reel::nn::detail
