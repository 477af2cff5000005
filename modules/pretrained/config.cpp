#include "pretrained/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace reel::nn::detail {
namespace {

/// Tables are made for each layer before the files can vouch for their number.
constexpr Dim most_layers = 10'000;

/// What differs between the architectures that share Llama's layout.
struct Variant {
  std::string_view type;
  std::string_view class_stem;
  /// Defaults, of which 0 follows from the other sizes.
  Dim kv_heads, head_dim, context_length;
};

constexpr std::array<Variant, 4> variants{{{"llama", "Llama", 0, 0, 2048},
                                           {"mistral", "Mistral", 8, 0, 131072},
                                           {"qwen2", "Qwen2", 32, 0, 32768},
                                           {"qwen3", "Qwen3", 32, 128, 32768}}};

/// A class with another head, or with code of its own, may share the model_type.
void check_class(const Settings& config, std::string_view stem, std::string_view head) {
  for (const std::string& name : config.texts("architectures")) {
    config.expect(name == fmt::format("{}{}", stem, head) || name == fmt::format("{}Model", stem),
                  "architectures", fmt::format("and reel supports {}{}", stem, head));
  }
}

Dim depth_of(const Settings& config, const char* key, Dim fallback) {
  const Dim depth = config.size(key, fallback);
  config.expect(depth <= most_layers, key, fmt::format("over the limit of {}", most_layers));
  return depth;
}

Activation activation_of(const Settings& config, const char* key, const char* fallback) {
  static const std::map<std::string, Activation> known{
      {"gelu", Activation::gelu},           {"gelu_new", Activation::gelu_tanh},
      {"gelu_fast", Activation::gelu_tanh}, {"gelu_pytorch_tanh", Activation::gelu_tanh},
      {"relu", Activation::relu},           {"relu2", Activation::relu_squared},
      {"silu", Activation::silu},           {"swish", Activation::silu}};
  const auto found = known.find(config.text(key, fallback));
  config.expect_supported(found != known.end(), key);
  return found->second;
}

Architecture gpt2(const Settings& config) {
  check_class(config, "GPT2", "LMHeadModel");
  config.expect_off({"add_cross_attention", "scale_attn_by_inverse_layer_idx"});
  config.expect_supported(config.flag("scale_attn_weights", true), "scale_attn_weights");
  const Dim dim = config.size("n_embd", 768);
  const Dim heads = config.size("n_head", 12);
  config.expect(dim % heads == 0, "n_head", "which does not divide n_embd");
  const Dim length = config.size("n_positions", 1024);
  return {Family::gpt2,
          {.vocab = config.size("vocab_size", 50257),
           .max_length = length,
           .decoder = {.dim = dim,
                       .depth = depth_of(config, "n_layer", 12),
                       .heads = heads,
                       .head_dim = dim / heads,
                       .kv_heads = heads,
                       .attention_bias = true,
                       .ff_dim = config.size("n_inner", 4 * dim),
                       .activation = activation_of(config, "activation_function", "gelu_new"),
                       .norm_eps = config.number("layer_norm_epsilon", 1e-5),
                       .attention_dropout = config.probability("attn_pdrop", 0.1),
                       .branch_dropout = config.probability("resid_pdrop", 0.1)},
           .tie = config.flag("tie_word_embeddings", true),
           .embedding_dropout = config.probability("embd_pdrop", 0.1)},
          length};
}

/// transformers 4 writes rope_theta and rope_scaling, and 5 both within rope_parameters.
void read_rotary(const Settings& config, Dim context_length, StackOptions& o) {
  const Settings rope =
      config.object(config.is_on("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const Settings* place : {&config, &rope}) {
    place->expect_supported(place->number("partial_rotary_factor", 1) == 1,
                            "partial_rotary_factor");
    place->expect_off({"rope_interleaved", "mrope_section", "full_attention", "sliding_attention"});
    o.rotary_base = place->number("rope_theta", o.rotary_base);
    place->expect_supported(o.rotary_base > 0, "rope_theta");
  }

  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  if (type == "default") return;
  rope.expect(type == "linear" || type == "llama3", type_key,
              "and reel supports default, linear and llama3");
  RotaryScaling& scaling = o.rotary_scaling;
  rope.require_keys({"factor"});
  scaling.factor = rope.number("factor", 1);
  rope.expect_supported(scaling.factor > 0, "factor");
  if (type == "linear") return;
  rope.require_keys({"low_freq_factor", "high_freq_factor"});
  const char* length_key = "original_max_position_embeddings";
  scaling.original_length = config.size(length_key, rope.size(length_key, context_length));
  scaling.low_turns = rope.number("low_freq_factor", 0);
  scaling.high_turns = rope.number("high_freq_factor", 0);
  rope.expect(scaling.low_turns < scaling.high_turns, "high_freq_factor",
              "which is not above low_freq_factor");
}

Dim window_of(const Settings& config) {
  return config.is_null("sliding_window") ? 0 : config.size("sliding_window", 4096);
}

std::vector<Dim> qwen_windows(const Settings& config, Dim depth) {
  const Dim window = config.flag("use_sliding_window", false) ? window_of(config) : 0;
  std::vector<Dim> windows;
  for (const std::string& type : config.texts("layer_types")) {
    const bool slides = type == "sliding_attention" && window > 0;
    config.expect_supported(slides || type == "full_attention", "layer_types");
    windows.push_back(slides ? window : 0);
  }
  if (config.has("layer_types")) {
    config.expect(std::ssize(windows) == depth, "layer_types", "which is not one for each layer");
  } else if (window > 0) {
    const Dim first = config.size("max_window_layers", 28, 0);
    for (Dim layer = 0; layer < depth; ++layer) windows.push_back(layer >= first ? window : 0);
  }
  return windows;
}

Architecture llama_like(const Settings& config, const Variant& variant) {
  check_class(config, variant.class_stem, "ForCausalLM");
  config.require_keys({"vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers",
                       "num_attention_heads"});
  const Dim dim = config.size("hidden_size", 0);
  const Dim heads = config.size("num_attention_heads", 0);
  const bool has_own_kv_heads = variant.kv_heads > 0 && !config.is_null("num_key_value_heads");
  StackOptions o{
      .dim = dim,
      .depth = depth_of(config, "num_hidden_layers", 0),
      .heads = heads,
      .head_dim = config.size("head_dim", variant.head_dim > 0 ? variant.head_dim : dim / heads),
      .kv_heads = config.size("num_key_value_heads", has_own_kv_heads ? variant.kv_heads : heads),
      .qk_norm = variant.type == "qwen3",
      .positions = Positions::rotary,
      .ff_dim = config.size("intermediate_size", 0),
      .activation = activation_of(config, "hidden_act", "silu"),
      .glu = true,
      .ff_bias = variant.type == "llama" && config.flag("mlp_bias", false),
      .norm = Norm::rms,
      .norm_eps = config.number("rms_norm_eps", 1e-6),
      .attention_dropout = config.probability("attention_dropout", 0)};
  config.expect(heads % o.kv_heads == 0, "num_key_value_heads",
                "which does not divide num_attention_heads");
  config.expect(o.head_dim > 0 && o.head_dim % 2 == 0, "head_dim",
                fmt::format("and rotary positions cannot turn heads of width {}", o.head_dim));

  if (variant.type == "qwen2") {
    o.attention_bias = true;
    o.attention_output_bias = false;
  } else if (variant.type != "mistral") {
    o.attention_bias = config.flag("attention_bias", false);
  }
  if (variant.type.starts_with("qwen")) {
    o.windows = qwen_windows(config, o.depth);
  } else {
    config.expect_off({"layer_types"});
    if (variant.type == "llama") config.expect_off({"sliding_window"});
    if (variant.type == "mistral") o.window = window_of(config);
  }
  const Dim context_length = config.size("max_position_embeddings", variant.context_length);
  read_rotary(config, context_length, o);
  return {Family::llama,
          {.vocab = config.size("vocab_size", 0),
           .decoder = o,
           .tie = config.flag("tie_word_embeddings", false)},
          context_length};
}

}  // namespace

Architecture architecture_of(const Settings& config) {
  config.require_keys({"model_type"});
  const std::string type = config.text("model_type");
  const auto* variant = std::find_if(variants.begin(), variants.end(),
                                     [&](const Variant& known) { return known.type == type; });
  config.expect(type == "gpt2" || variant != variants.end(), "model_type",
                "and reel supports gpt2, llama, mistral, qwen2 and qwen3");
  config.expect_off(
      {"quantization_config", "pruned_heads", "per_layer_config", "dual_chunk_attention_config"});
  config.expect_supported(config.flag("is_causal", true), "is_causal");
  return type == "gpt2" ? gpt2(config) : llama_like(config, *variant);
}

GenerateOptions generate_options_of(const Settings& generation) {
  generation.expect_off(
      {"bad_words_ids", "begin_suppress_tokens", "dola_layers", "exponential_decay_length_penalty",
       "force_words_ids", "min_length", "min_new_tokens", "no_repeat_ngram_size", "penalty_alpha",
       "sequence_bias", "stop_strings", "suppress_tokens", "token_healing", "watermarking_config"});
  for (const char* key : {"forced_bos_token_id", "forced_eos_token_id"}) {
    generation.expect_supported(!generation.has(key), key);
  }
  for (const char* key : {"num_beams", "guidance_scale"}) {
    generation.expect_supported(generation.number(key, 1) == 1, key);
  }

  GenerateOptions options;
  options.max_tokens = generation.size("max_new_tokens", options.max_tokens);
  options.repetition_penalty = generation.number("repetition_penalty", 1);
  options.sampling = {.temperature = generation.number("temperature", 1),
                      .top_k = generation.size("top_k", 50, 0),
                      .top_p = generation.probability("top_p", 1)};
  if (generation.flag("do_sample", false)) {
    generation.expect_off({"min_p", "top_h", "epsilon_cutoff", "eta_cutoff"});
    generation.expect_supported(generation.number("typical_p", 1) == 1, "typical_p");
  } else {
    options.sampling.temperature = 0;
  }
  return options;
}

}  // namespace reel::nn::detail
