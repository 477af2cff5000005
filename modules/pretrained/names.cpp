#include "pretrained/names.hpp"

#include <fmt/format.h>

namespace reel::nn::detail {
namespace {

/// One of transformers' layers is two of reel's sublayers, "a." and "f." here.
std::vector<StoredModule> gpt2_layer(const StackOptions& o) {
  const std::vector<std::string> joined{"a.attention.query", "a.attention.key",
                                        "a.attention.value"};
  return {{"ln_1", {"a.norm"}, {o.dim}, true},
          {"attn.c_attn", joined, {o.dim, o.dim}, true, true},
          {"attn.c_proj", {"a.attention.output"}, {o.dim, o.dim}, true, true},
          {"ln_2", {"f.norm"}, {o.dim}, true},
          {"mlp.c_fc", {"f.feed_forward.up"}, {o.ff_dim, o.dim}, true, true},
          {"mlp.c_proj", {"f.feed_forward.down"}, {o.dim, o.ff_dim}, true, true}};
}

std::vector<StoredModule> llama_layer(const StackOptions& o) {
  const Dim queries = o.heads * o.head_dim;
  const Dim keys = o.kv_heads * o.head_dim;
  const bool output_bias = o.attention_output_bias.value_or(o.attention_bias);
  std::vector<StoredModule> modules{
      {"input_layernorm", {"a.norm"}, {o.dim}},
      {"self_attn.q_proj", {"a.attention.query"}, {queries, o.dim}, o.attention_bias},
      {"self_attn.k_proj", {"a.attention.key"}, {keys, o.dim}, o.attention_bias},
      {"self_attn.v_proj", {"a.attention.value"}, {keys, o.dim}, o.attention_bias},
      {"self_attn.o_proj", {"a.attention.output"}, {o.dim, queries}, output_bias},
      {"post_attention_layernorm", {"f.norm"}, {o.dim}},
      {"mlp.up_proj", {"f.feed_forward.up"}, {o.ff_dim, o.dim}, o.ff_bias},
      {"mlp.gate_proj", {"f.feed_forward.gate"}, {o.ff_dim, o.dim}, o.ff_bias},
      {"mlp.down_proj", {"f.feed_forward.down"}, {o.dim, o.ff_dim}, o.ff_bias}};
  if (o.qk_norm) {
    modules.push_back({"self_attn.q_norm", {"a.attention.query_norm"}, {o.head_dim}});
    modules.push_back({"self_attn.k_norm", {"a.attention.key_norm"}, {o.head_dim}});
  }
  return modules;
}

}  // namespace

std::vector<StoredModule> stored_modules(const Architecture& architecture) {
  const LanguageModelOptions& model = architecture.options;
  const StackOptions& o = model.decoder;
  const bool is_gpt2 = architecture.family == Family::gpt2;
  std::vector<StoredModule> modules{
      {is_gpt2 ? "wte" : "embed_tokens", {"tokens"}, {model.vocab, o.dim}}};
  if (is_gpt2) modules.push_back({"wpe", {"positions"}, {model.max_length, o.dim}});
  for (Dim layer = 0; layer < o.depth; ++layer) {
    for (StoredModule& module : is_gpt2 ? gpt2_layer(o) : llama_layer(o)) {
      module.name = fmt::format("{}.{}.{}", is_gpt2 ? "h" : "layers", layer, module.name);
      for (std::string& part : module.parts) {
        part.replace(0, 1, fmt::format("decoder.layers.{}", 2 * layer + (part[0] == 'f' ? 1 : 0)));
      }
      modules.push_back(std::move(module));
    }
  }
  modules.push_back({is_gpt2 ? "ln_f" : "norm", {"decoder.final_norm"}, {o.dim}, is_gpt2});
  modules.push_back({stored_head, {"head"}, {model.vocab, o.dim}});
  for (StoredModule& module : modules) module.name = full_name(architecture.family, module.name);
  return modules;
}

std::string full_name(Family family, const std::string& name) {
  const char* prefix = family == Family::gpt2 ? "transformer." : "model.";
  return name.starts_with(prefix) || name.starts_with(stored_head) ? name : prefix + name;
}

bool is_derived(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".rotary_emb.inv_freq");
}

}  // namespace reel::nn::detail
