#include "pretrained/vit_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view dinov2_defaults = R"({
  "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "hidden_act": "gelu",
  "layer_norm_eps": 1e-6, "image_size": 224, "patch_size": 14})";

Architecture read_dinov2(const Settings& config) {
  ImageEncoderOptions options = vit_options(config);
  StackOptions& stack = options.encoder;
  const double width = static_cast<double>(stack.dim) * config.number("mlp_ratio", 4);
  config.expect(width >= 2 && width < 1e9, "mlp_ratio", "which gives no usable width");
  stack.ff_dim = static_cast<Dim>(width);
  stack.residual.layer_scale = config.number("layerscale_value", 1);
  // The hidden dropout is on the attention's output only.
  stack.per_layer.resize(stack.depth, {.branch_dropout = std::exchange(stack.branch_dropout, 0)});
  if (options.head.task == Task::classify) {
    options.head_layers.pooling = {Pooling::first, Pooling::mean};
  }
  std::vector<StoredModule> layer{{"norm1", {"a.norm"}},
                                  {"layer_scale1.lambda1", {"a.residual.layer_scale"}},
                                  {"norm2", {"f.norm"}},
                                  {"layer_scale2.lambda1", {"f.residual.layer_scale"}}};
  if (config.flag("use_swiglu_ffn", false)) {
    stack.ff_dim = (stack.ff_dim * 2 / 3 + 7) / 8 * 8;
    stack.activation = Activation::silu;
    stack.glu = true;
    layer.insert(layer.end(), {{"mlp.weights_in", {"f.feed_forward.gate", "f.feed_forward.up"}},
                               {"mlp.weights_out", {"f.feed_forward.down"}}});
  } else {
    layer.insert(layer.end(),
                 {{"mlp.fc1", {"f.feed_forward.up"}}, {"mlp.fc2", {"f.feed_forward.down"}}});
  }
  return vit_architecture(options, "dinov2.", layer);
}

}  // namespace

const Family dinov2_family{.model_type = "dinov2",
                           .defaults = dinov2_defaults,
                           .read = read_dinov2,
                           .class_stem = "Dinov2",
                           .classifier_ending = "ForImageClassification"};

}  // namespace reel::nn::detail
