#include <cmath>
#include <nlohmann/json.hpp>

#include "models/stack_options.hpp"
#include "pretrained/family.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view gpt2_defaults = R"({
  "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
  "activation_function": "gelu_new", "eos_token_id": 50256})";

constexpr std::string_view gpt2_aliases = R"({
  "hidden_size": "n_embd", "max_position_embeddings": "n_positions",
  "num_attention_heads": "n_head", "num_hidden_layers": "n_layer"})";

std::vector<StoredModule> gpt2_modules(Dim depth) {
  using enum WeightLayout;
  std::vector<StoredModule> modules{{"transformer.wte", {"tokens"}, table},
                                    {"transformer.wpe", {"positions"}, table}};
  add_layers(
      modules,
      {{"ln_1", {"a.norm"}},
       {"attn.c_attn", {"a.attention.query", "a.attention.key", "a.attention.value"}, transposed},
       {"attn.c_proj", {"a.attention.output"}, transposed},
       {"ln_2", {"f.norm"}},
       {"mlp.c_fc", {"f.feed_forward.up"}, transposed},
       {"mlp.c_proj", {"f.feed_forward.down"}, transposed}},
      "transformer.h", "decoder", "af", depth);
  modules.push_back({"transformer.ln_f", {"decoder.final_norm"}});
  modules.push_back({"lm_head", {"head"}});
  return modules;
}

void read_gpt2_scales(const Settings& config, StackOptions& stack) {
  if (!config.flag("scale_attn_weights", true)) stack.scores.scale = 1;
  if (!config.flag("scale_attn_by_inverse_layer_idx", false)) return;
  const double first = stack.scores.scale.value_or(1 / std::sqrt(stack.head_dim));
  for (Dim layer = 1; layer <= stack.depth; ++layer) {
    stack.per_layer.push_back({.scale = first / static_cast<double>(layer)});
  }
}

Architecture read_gpt2(const Settings& config) {
  config.require_keys({"vocab_size", "n_positions", "n_embd", "n_head"});
  config.expect_off({"add_cross_attention"});
  const Dim dim = config.size("n_embd", 0);
  const Dim heads = config.size("n_head", 0);
  config.expect(dim % heads == 0, "n_head", "which does not divide n_embd");
  StackOptions stack{.dim = dim,
                     .depth = depth_of(config, "n_layer"),
                     .heads = heads,
                     .head_dim = dim / heads,
                     .attention_bias = true,
                     .ff_dim = config.size("n_inner", 4 * dim),
                     .activation = activation_of(config, "activation_function"),
                     .norm_eps = config.number("layer_norm_epsilon", 1e-5),
                     .attention_dropout = config.probability("attn_pdrop", 0.1),
                     .branch_dropout = config.probability("resid_pdrop", 0.1)};
  read_gpt2_scales(config, stack);
  const Dim length = config.size("n_positions", 0);
  return {
      .skeleton = LanguageModelOptions{.vocab = config.size("vocab_size", 0),
                                       .max_length = length,
                                       .decoder = stack,
                                       .tie = config.flag("tie_word_embeddings", true),
                                       .embedding_dropout = config.probability("embd_pdrop", 0.1)},
      .trained_length = length,
      .context_length = length,
      .backbone = "transformer.",
      .modules = gpt2_modules(stack.depth),
      .derived = {".attn.bias", ".attn.masked_bias"}};
}

nlohmann::json write_gpt2(const LanguageModelOptions& model, Dim length) {
  const StackOptions& stack = model.decoder;
  const std::vector<AttentionSettings> layers = attention_settings(stack);
  return {
      {"architectures", {"GPT2LMHeadModel"}},
      {"vocab_size", model.vocab},
      {"n_positions", length},
      {"n_embd", stack.dim},
      {"n_layer", stack.depth},
      {"n_head", stack.heads},
      {"n_inner", stack.ff_dim},
      {"activation_function", activation_name(*stack.activation)},
      {"layer_norm_epsilon", stack.norm_eps},
      {"scale_attn_weights", layers.empty() || layers[0].scale != 1},
      {"scale_attn_by_inverse_layer_idx", layers.size() > 1 && layers[1].scale < layers[0].scale},
      {"attn_pdrop", stack.attention_dropout},
      {"resid_pdrop", stack.branch_dropout},
      {"embd_pdrop", model.embedding_dropout},
      {"tie_word_embeddings", model.tie}};
}

}  // namespace

const Family gpt2_family{"gpt2", gpt2_defaults, read_gpt2, write_gpt2, gpt2_aliases};

}  // namespace reel::nn::detail
