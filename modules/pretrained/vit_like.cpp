#include "pretrained/vit_like.hpp"

#include <nlohmann/json.hpp>

#include "pretrained/bert_like.hpp"

namespace reel::nn::detail {
namespace {

/// A size may be a number, or a height and a width.
Dim side_of(const Settings& config, const char* key) {
  const std::vector<Dim> sides = config.ids(key);
  config.expect(!sides.empty() && sides.size() <= 2 && sides[0] == sides.back() && sides[0] > 0,
                key, "and reel needs a square");
  return sides[0];
}

}  // namespace

ImageEncoderOptions vit_options(const Settings& config) {
  config.require_keys({"hidden_size", "num_attention_heads"});
  const double dropout = config.probability("hidden_dropout_prob", 0);
  return {.image_size = side_of(config, "image_size"),
          .patch_size = side_of(config, "patch_size"),
          .encoder = {.dim = config.size("hidden_size", 0),
                      .depth = depth_of(config, "num_hidden_layers"),
                      .heads = config.size("num_attention_heads", 0),
                      .head_dim = config.size("head_dim", 0),
                      .attention_bias = config.flag("qkv_bias", true),
                      .attention_output_bias = true,
                      .activation = activation_of(config, "hidden_act"),
                      .norm_eps = config.number("layer_norm_eps", 0),
                      .attention_dropout = config.probability("attention_probs_dropout_prob", 0),
                      .branch_dropout = dropout},
          .head = configured_head(config),
          .channels = config.size("num_channels", 3),
          .embedding_dropout = dropout};
}

Architecture vit_architecture(const ImageEncoderOptions& options, const std::string& backbone,
                              std::vector<StoredModule> layer) {
  std::vector<StoredModule> modules{{"embeddings.cls_token", {"class_token"}},
                                    {"embeddings.position_embeddings", {"positions"}},
                                    {"embeddings.patch_embeddings.projection", {"patches"}}};
  layer.insert(layer.begin(), {{"attention.attention.query", {"a.attention.query"}},
                               {"attention.attention.key", {"a.attention.key"}},
                               {"attention.attention.value", {"a.attention.value"}},
                               {"attention.output.dense", {"a.attention.output"}}});
  add_layers(modules, layer, "encoder.layer", "encoder", "af", options.encoder.depth);
  modules.push_back({"layernorm", {"encoder.final_norm"}});
  const bool is_bare = options.head.task == Task::embed;
  if (!is_bare) {
    for (StoredModule& module : modules) module.name.insert(0, backbone);
    modules.push_back({"classifier", {"task_head.output"}});
  }
  const Dim side = options.image_size / options.patch_size;
  return {.skeleton = options,
          .trained_length = 1 + side * side,
          .context_length = 1 + side * side,
          .backbone = backbone,
          .modules = std::move(modules),
          .idle = {"embeddings.mask_token"},
          .reads_text = false,
          .renamed = {{"attention.attention.query", "attention.q_proj"},
                      {"attention.attention.key", "attention.k_proj"},
                      {"attention.attention.value", "attention.v_proj"},
                      {"attention.output.dense", "attention.o_proj"}},
          .head = options.head,
          .heads = {"classifier.", "pooler.", "decoder."},
          .is_bare = is_bare};
}

}  // namespace reel::nn::detail
