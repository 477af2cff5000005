#include "pretrained/bart_like.hpp"

#include <fmt/format.h>

namespace reel::nn::detail {

StackOptions bart_stack(const Settings& config, double usual_dropout) {
  config.require_keys({"vocab_size", "d_model", "encoder_ffn_dim", "encoder_attention_heads"});
  StackOptions stack{.dim = config.size("d_model", 0),
                     .depth = depth_of(config, "encoder_layers"),
                     .heads = config.size("encoder_attention_heads", 0),
                     .attention_bias = true,
                     .ff_dim = config.size("encoder_ffn_dim", 0),
                     .activation = activation_of(config, "activation_function"),
                     .attention_dropout = config.probability("attention_dropout", 0),
                     .ff_dropout = config.probability("activation_dropout", 0),
                     .branch_dropout = config.probability("dropout", usual_dropout)};
  config.expect(stack.dim % stack.heads == 0, "encoder_attention_heads",
                "which does not divide d_model");
  for (const auto& [key, size] :
       {std::pair("decoder_attention_heads", stack.heads), {"decoder_ffn_dim", stack.ff_dim}}) {
    config.expect(config.size(key, 0) == size, key, "and reel needs it to equal the encoder's");
  }
  return stack;
}

void add_bart_layers(std::vector<StoredModule>& modules, const std::string& side, Dim depth) {
  const std::string_view order = side == "encoder" ? "af" : "acf";
  std::vector<StoredModule> layer;
  for (const char kind : order.substr(0, order.size() - 1)) {
    const auto add = [&](const char* name, const char* part) {
      layer.push_back({fmt::format("{}{}", kind == 'a' ? "self_attn" : "encoder_attn", name),
                       {fmt::format("{}.{}", kind, part)}});
    };
    add(".q_proj", "attention.query");
    add(".k_proj", "attention.key");
    add(".v_proj", "attention.value");
    add(".out_proj", "attention.output");
    add("_layer_norm", "norm");
  }
  layer.insert(layer.end(), {{"fc1", {"f.feed_forward.up"}},
                             {"fc2", {"f.feed_forward.down"}},
                             {"final_layer_norm", {"f.norm"}}});
  add_layers(modules, layer, "model." + side + ".layers", side, order, depth);
}

}  // namespace reel::nn::detail
