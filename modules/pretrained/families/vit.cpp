#include "pretrained/vit_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view vit_defaults = R"({
  "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072,
  "hidden_act": "gelu", "layer_norm_eps": 1e-12, "image_size": 224, "patch_size": 16})";

Architecture read_vit(const Settings& config) {
  ImageEncoderOptions options = vit_options(config);
  options.encoder.ff_dim = config.size("intermediate_size", 0);
  Architecture vit = vit_architecture(options, "vit.",
                                      {{"layernorm_before", {"a.norm"}},
                                       {"layernorm_after", {"f.norm"}},
                                       {"intermediate.dense", {"f.feed_forward.up"}},
                                       {"output.dense", {"f.feed_forward.down"}}});
  vit.renamed.insert(vit.renamed.end(), {{"encoder.layer.", "layers."},
                                         {"intermediate.dense", "mlp.fc1"},
                                         {"output.dense", "mlp.fc2"}});
  return vit;
}

}  // namespace

const Family vit_family{.model_type = "vit",
                        .defaults = vit_defaults,
                        .read = read_vit,
                        .class_stem = "ViT",
                        .classifier_ending = "ForImageClassification"};

}  // namespace reel::nn::detail
