#include <nlohmann/json.hpp>

#include "pretrained/bert_like.hpp"
#include "pretrained/llama_like.hpp"
#include "pretrained/rope.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view modernbert_defaults = R"({
  "vocab_size": 50368, "hidden_size": 768, "intermediate_size": 1152, "num_hidden_layers": 22,
  "num_attention_heads": 12, "hidden_activation": "gelu", "max_position_embeddings": 8192,
  "pad_token_id": 50283, "classifier_activation": "gelu", "classifier_pooling": "cls"})";

std::vector<StoredModule> modernbert_modules(Dim depth) {
  std::vector<StoredModule> modules{{"embeddings.tok_embeddings", {"tokens"}, WeightLayout::table},
                                    {"embeddings.norm", {"norm"}}};
  add_layers(modules,
             {{"attn_norm", {"a.norm"}},
              {"attn.Wqkv", {"a.attention.query", "a.attention.key", "a.attention.value"}},
              {"attn.Wo", {"a.attention.output"}},
              {"mlp_norm", {"f.norm"}},
              {"mlp.Wi", {"f.feed_forward.gate", "f.feed_forward.up"}},
              {"mlp.Wo", {"f.feed_forward.down"}}},
             "layers", "encoder", "af", depth);
  modules.push_back({"final_norm", {"encoder.final_norm"}});
  return modules;
}

/// Every third layer sees the whole text and the others a window, each kind with its own RoPE.
void read_modernbert_layers(const Settings& config, StackOptions& stack) {
  const Dim period = config.size("global_attn_every_n_layers", 3);
  stack.windows = layer_windows(config, config.size("local_attention", 128, 0) / 2 + 1,
                                [&](Dim layer) { return layer % period != 0; });
  const auto read = [&](const char* layer_type, double base) {
    const Settings own = config.object("rope_parameters").object(layer_type);
    const Settings rope = config.is_on("rope_scaling") ? config.object("rope_scaling") : own;
    return read_rope(config, rope, rope_type(rope), own.number("rope_theta", base), stack.head_dim);
  };
  const double global_base = config.number("global_rope_theta", 160'000);
  const Rope global = read("full_attention", global_base);
  const Rope local = read("sliding_attention", config.is_null("local_rope_theta")
                                                   ? global_base
                                                   : config.number("local_rope_theta", 10'000));
  for (const Dim window : stack.windows) {
    const Rope& rope = window > 0 ? local : global;
    stack.per_layer.push_back({.rotary_base = rope.base,
                               .rotary_scaling = rope.scaling,
                               .norm = !stack.per_layer.empty(),
                               .branch_dropout = stack.attention_dropout});
  }
}

StoredHead modernbert_head(Task task, const Settings& config) {
  if (task == Task::embed) return {};
  StoredHead head{
      .layers = {.dense = {{.activation = activation_of(config, "classifier_activation"),
                            .bias = config.flag("classifier_bias", false)}},
                 .norm = true},
      .dense = "head.dense",
      .norm = "head.norm",
      .logits = task == Task::mask ? "decoder" : "classifier"};
  if (task == Task::mask) {
    head.layers.logit_bias = config.flag("decoder_bias", true);
  } else {
    head.layers.dropout = config.probability("classifier_dropout", 0);
  }
  if (task == Task::classify) {
    const std::string pooling = config.text("classifier_pooling");
    config.expect_supported(pooling == "cls" || pooling == "mean", "classifier_pooling");
    head.layers.pooling = {pooling == "cls" ? Pooling::first : Pooling::mean};
  }
  return head;
}

Architecture read_modernbert(const Settings& config) {
  config.require_keys({"vocab_size", "hidden_size", "intermediate_size", "num_attention_heads",
                       "max_position_embeddings"});
  const Dim dim = config.size("hidden_size", 0);
  const Dim heads = config.size("num_attention_heads", 0);
  config.expect(dim % (2 * heads) == 0, "num_attention_heads",
                "which does not divide hidden_size into heads of an even width");
  const Dim vocab = config.size("vocab_size", 0);
  TextEncoderOptions options{
      .vocab = vocab,
      .encoder = {.dim = dim,
                  .depth = depth_of(config, "num_hidden_layers"),
                  .heads = heads,
                  .head_dim = dim / heads,
                  .attention_bias = config.flag("attention_bias", false),
                  .positions = Positions::rotary,
                  .ff_dim = config.size("intermediate_size", 0),
                  .activation = activation_of(config, "hidden_activation"),
                  .glu = true,
                  .ff_bias = config.flag("mlp_bias", false),
                  .norm_bias = config.flag("norm_bias", false),
                  .norm_eps = config.number("norm_eps", 1e-5),
                  .attention_dropout = config.probability("attention_dropout", 0),
                  .ff_dropout = config.probability("mlp_dropout", 0)},
      .head = configured_head(config),
      .embedding_dropout = config.probability("embedding_dropout", 0),
      .padding_index = padding_row(config, vocab),
      .tie = config.flag("tie_word_embeddings", true)};
  read_modernbert_layers(config, options.encoder);
  Architecture architecture = encoder_architecture(
      options, "model.", modernbert_modules(options.encoder.depth),
      modernbert_head(options.head.task, config), {"head.", "decoder.", "classifier."});
  architecture.trained_length = architecture.context_length =
      config.size("max_position_embeddings", 0);
  return architecture;
}

nlohmann::json write_modernbert(const TextEncoderOptions& model, Dim length) {
  const StackOptions& stack = model.encoder;
  const HeadOptions& head = model.head_layers;
  const HeadLayer dense =
      head.dense.empty() ? HeadLayer{.activation = Activation::gelu, .bias = false} : head.dense[0];
  // transformers 4 knows no layer_types, so only a period will do.
  const std::vector<AttentionSettings> layers = attention_settings(stack);
  Dim period = 1;
  while (period < std::ssize(layers) && layers[period].window > 0) ++period;
  const AttentionSettings global = layer_of_kind(stack, false);
  const AttentionSettings local = layer_of_kind(stack, true);
  return {{"vocab_size", model.vocab},
          {"hidden_size", stack.dim},
          {"num_hidden_layers", stack.depth},
          {"num_attention_heads", stack.heads},
          {"intermediate_size", stack.ff_dim},
          {"hidden_activation", activation_name(*stack.activation)},
          {"max_position_embeddings", length},
          {"global_attn_every_n_layers", period},
          {"local_attention", local.window > 0 ? 2 * (local.window - 1) : 128},
          {"global_rope_theta", global.rotary_base},
          {"local_rope_theta", local.rotary_base},
          {"attention_bias", has_attention_bias(stack)},
          {"mlp_bias", stack.ff_bias},
          {"norm_bias", stack.norm_bias},
          {"norm_eps", stack.norm_eps},
          {"attention_dropout", stack.attention_dropout},
          {"mlp_dropout", stack.ff_dropout},
          {"embedding_dropout", model.embedding_dropout},
          {"classifier_activation", activation_name(dense.activation)},
          {"classifier_bias", dense.bias},
          {"classifier_dropout", head.dropout},
          {"classifier_pooling", head.pooling == std::vector{Pooling::mean} ? "mean" : "cls"},
          {"decoder_bias", head.logit_bias},
          {"pad_token_id", padding_id(model.padding_index)},
          {"cls_token_id", nullptr},
          {"sep_token_id", nullptr},
          {"tie_word_embeddings", model.tie}};
}

}  // namespace

const Family modernbert_family{.model_type = "modernbert",
                               .defaults = modernbert_defaults,
                               .read = read_modernbert,
                               .write = write_modernbert,
                               .class_stem = "ModernBert"};

}  // namespace reel::nn::detail
