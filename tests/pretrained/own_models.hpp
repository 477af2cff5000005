#pragma once

#include <string>
#include <vector>

#include "reel/nn/pretrained.hpp"

// Models that are built from options, each with the family that it fits.
namespace reel::test {

template <class Options>
struct OwnModel {
  std::string family;
  Options options;
};

inline std::vector<OwnModel<nn::LanguageModelOptions>> own_language_models() {
  std::vector<OwnModel<nn::LanguageModelOptions>> models;
  const auto add = [&](const char* family, nn::LanguageModelOptions options, const auto& change) {
    change(options, options.decoder);
    models.push_back({family, options});
  };
  const nn::LanguageModelOptions plain{
      .vocab = 16, .max_length = 22, .decoder = {.dim = 16, .depth = 2, .heads = 2}};
  add("gpt2", plain, [](auto&, auto&) {});
  add("gpt2", plain, [](auto& model, auto& stack) {
    model.tie = stack.ff_bias = stack.norm_bias = false;
    stack.activation = Activation::relu_squared;
    stack.per_layer = {{.scale = 1}, {.scale = 0.5}};
  });

  const nn::LanguageModelOptions llama{.vocab = 16,
                                       .decoder = {.dim = 16,
                                                   .depth = 2,
                                                   .heads = 2,
                                                   .kv_heads = 1,
                                                   .positions = nn::Positions::rotary,
                                                   .rotary_base = 50,
                                                   .activation = Activation::silu,
                                                   .glu = true,
                                                   .ff_bias = false,
                                                   .norm = nn::Norm::rms}};
  const std::vector<double> factors{1, 2, 3, 4};
  for (const RotaryScaling& scaling : std::vector<RotaryScaling>{
           {},
           {.factor = 2},
           {.factor = 2, .original_length = 16},
           {.factor = 2, .original_length = 16, .rule = RotaryRule::yarn, .attention_factor = 1.1},
           {.factor = 2, .original_length = 16, .rule = RotaryRule::dynamic},
           {.original_length = 16,
           .rule = RotaryRule::long_rope,
           .short_factors = {1, 1, 1, 1},
           .long_factors = factors}}) {
    add("llama", llama, [&](auto&, auto& stack) { stack.rotary_scaling = scaling; });
  }
  add("llama", llama, [](auto&, auto& stack) { stack.attention_bias = stack.ff_bias = true; });
  add("mistral", llama, [](auto&, auto& stack) { stack.window = 3; });
  add("mistral", llama, [](auto&, auto& stack) { stack.heads = 3, stack.head_dim = 4; });
  add("ministral", llama, [](auto&, auto& stack) { stack.windows = {3, 0}; });
  add("qwen2", llama, [](auto&, auto& stack) {
    stack.attention_bias = true;
    stack.attention_output_bias = false;
  });
  add("qwen3", llama, [](auto&, auto& stack) { stack.qk_norm = true, stack.windows = {0, 3}; });
  add("phi3", llama, [](auto&, auto& stack) { stack.rotary_dims = 6; });
  add("smollm3", llama, [](auto&, auto& stack) { stack.per_layer = {{}, {.rotary = false}}; });

  nn::LanguageModelOptions gemma = llama;
  gemma.embedding_scale = 4;
  gemma.decoder.norm_position = nn::NormPosition::sandwich;
  gemma.decoder.norm_weights.zero_centered = true;
  add("gemma2", gemma, [](auto& model, auto& stack) {
    model.logit_soft_cap = 3;
    stack.scores = {.scale = 0.5, .soft_cap = 2};
  });
  add("gemma3_text", gemma, [](auto&, auto& stack) {
    stack.qk_norm = true;
    stack.windows = {3, 0};
    stack.per_layer = {{.rotary_base = 20}, {.rotary_scaling = RotaryScaling{.factor = 2}}};
  });
  return models;
}

inline std::vector<OwnModel<nn::TextEncoderOptions>> own_encoders() {
  using nn::Pooling;
  using nn::Task;
  std::vector<OwnModel<nn::TextEncoderOptions>> models;
  const auto add = [&](const char* family, nn::TextEncoderOptions options, const nn::Head& head,
                       const nn::HeadOptions& layers) {
    options.head = head;
    options.head_layers = layers;
    models.push_back({family, options});
  };
  const nn::Head classifier{Task::classify, {"no", "yes", "sí"}};
  const nn::HeadOptions masked{.dense = {{.activation = Activation::gelu}}, .norm = true};

  const nn::TextEncoderOptions bert{
      .vocab = 16,
      .max_length = 20,
      .encoder = {.dim = 8, .depth = 2, .heads = 2, .norm_position = nn::NormPosition::post},
      .token_types = 2};
  add("bert", bert, classifier, {.dense = {{}}});
  add("bert", bert, {Task::mask}, masked);
  add("bert", bert, {},
      {.pooling = {Pooling::first, Pooling::mean}, .dense = {{5}}, .normalize = true});

  nn::TextEncoderOptions other = bert;
  other.token_types = 0;
  other.encoder.norm_eps = 1e-12;
  add("distilbert", other, {Task::classify, {"stars"}},
      {.dense = {{.activation = Activation::relu}}});
  add("distilbert", other, {Task::answer}, {});

  other.padding_index = 1;
  other.positions_after_padding = true;
  other.encoder.positions = nn::Positions::relative;
  add("mpnet", other, {}, {.pooling = {Pooling::last, Pooling::max}});

  other.encoder.positions = nn::Positions::none;
  other.token_types = 1;
  other.tie = false;
  add("roberta", other, {Task::mask}, masked);
  add("roberta", other, {Task::tag, {"O", "B-X"}}, {});

  const nn::TextEncoderOptions modern{
      .vocab = 16,
      .encoder = {.dim = 8,
                  .depth = 3,
                  .heads = 2,
                  .windows = {0, 3, 0},
                  .positions = nn::Positions::rotary,
                  .glu = true,
                  .per_layer = {{.norm = false}, {.rotary_base = 20}, {}}}};
  add("modernbert", modern, {}, {});
  add("modernbert", modern, {Task::classify, {"a", "b"}, nn::Problem::multi_label},
      {.pooling = {Pooling::mean}, .dense = {{}}, .norm = true});
  return models;
}

/// Moves every parameter far from its start, where a bias or a norm that is lost would not show.
inline void scramble(nn::Module& model) { model.initialize("*", nn::init::normal(0.5)); }

}  // namespace reel::test
