#include "pretrained/bert_like.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/require.hpp"
#include "pretrained/heads.hpp"

namespace reel::nn::detail {

Head configured_head(const Settings& config) {
  config.expect_off({"is_decoder", "is_causal", "add_cross_attention"});
  const std::optional<Head> head = head_in(config);
  config.expect(head.has_value(), "architectures", "whose head reel lacks; ask for another head");
  return *head;
}

TextEncoderOptions bert_options(const Settings& config) {
  config.require_keys({"vocab_size", "hidden_size", "num_attention_heads", "intermediate_size",
                       "max_position_embeddings"});
  config.expect_supported(config.text("position_embedding_type", "absolute") == "absolute",
                          "position_embedding_type");
  const Dim dim = config.size("hidden_size", 0);
  const Dim heads = config.size("num_attention_heads", 0);
  config.expect(dim % heads == 0, "num_attention_heads", "which does not divide hidden_size");
  const double dropout = config.probability("hidden_dropout_prob", 0.1);
  const Dim vocab = config.size("vocab_size", 0);
  return {.vocab = vocab,
          .max_length = config.size("max_position_embeddings", 0),
          .encoder = {.dim = dim,
                      .depth = depth_of(config, "num_hidden_layers"),
                      .heads = heads,
                      .attention_bias = true,
                      .ff_dim = config.size("intermediate_size", 0),
                      .activation = activation_of(config, "hidden_act"),
                      .norm_position = NormPosition::post,
                      .norm_eps = config.number("layer_norm_eps", 1e-12),
                      .attention_dropout = config.probability("attention_probs_dropout_prob", 0.1),
                      .branch_dropout = dropout},
          .head = configured_head(config),
          .token_types = config.size("type_vocab_size", 2),
          .embedding_dropout = dropout,
          .padding_index = padding_row(config, vocab),
          .tie = config.flag("tie_word_embeddings", true)};
}

nlohmann::json bert_config(const TextEncoderOptions& model, Dim length) {
  const StackOptions& stack = model.encoder;
  return {{"vocab_size", model.vocab},
          {"hidden_size", stack.dim},
          {"num_hidden_layers", stack.depth},
          {"num_attention_heads", stack.heads},
          {"intermediate_size", stack.ff_dim},
          {"hidden_act", activation_name(*stack.activation)},
          {"max_position_embeddings", length},
          {"layer_norm_eps", stack.norm_eps},
          {"hidden_dropout_prob", stack.branch_dropout},
          {"attention_probs_dropout_prob", stack.attention_dropout},
          {"pad_token_id", padding_id(model.padding_index)},
          {"tie_word_embeddings", model.tie}};
}

nlohmann::json write_bert(const TextEncoderOptions& model, Dim length) {
  nlohmann::json config = bert_config(model, length);
  config["type_vocab_size"] = std::max<Dim>(model.token_types, 1);
  config["classifier_dropout"] = model.head_layers.dropout;
  return config;
}

std::vector<StoredModule> bert_modules(Dim depth) {
  using enum WeightLayout;
  std::vector<StoredModule> modules{{"embeddings.word_embeddings", {"tokens"}, table},
                                    {"embeddings.position_embeddings", {"positions"}, table},
                                    {"embeddings.token_type_embeddings", {"types"}, table},
                                    {"embeddings.LayerNorm", {"norm"}}};
  add_layers(modules,
             {{"attention.self.query", {"a.attention.query"}},
              {"attention.self.key", {"a.attention.key"}},
              {"attention.self.value", {"a.attention.value"}},
              {"attention.output.dense", {"a.attention.output"}},
              {"attention.output.LayerNorm", {"a.norm"}},
              {"intermediate.dense", {"f.feed_forward.up"}},
              {"output.dense", {"f.feed_forward.down"}},
              {"output.LayerNorm", {"f.norm"}}},
             "encoder.layer", "encoder", "af", depth);
  return modules;
}

void count_after_padding(TextEncoderOptions& options, const Settings& config) {
  config.expect(options.padding_index.has_value(), "pad_token_id", "and positions count from it");
  options.positions_after_padding = true;
  options.max_length -= *options.padding_index + 1;
  config.expect(options.max_length > 0, "max_position_embeddings",
                "which leaves no position after pad_token_id");
}

StoredHead roberta_head(Task task, double dropout) {
  switch (task) {
    case Task::classify:
      return {.layers = {.input_dropout = dropout, .dense = {{}}, .dropout = dropout},
              .dense = "classifier.dense",
              .logits = "classifier.out_proj"};
    case Task::tag: return {.layers = {.dropout = dropout}, .logits = "classifier"};
    case Task::answer: return {.logits = "qa_outputs"};
    case Task::mask:
      return {.layers = {.dense = {{.activation = Activation::gelu}}, .norm = true},
              .dense = "lm_head.dense",
              .norm = "lm_head.layer_norm",
              .logits = "lm_head.decoder",
              .bias = "lm_head.bias"};
    default: return {};
  }
}

Architecture encoder_architecture(TextEncoderOptions options, const std::string& backbone,
                                  std::vector<StoredModule> modules, const StoredHead& head,
                                  std::vector<std::string> heads) {
  const Task task = options.head.task;
  if (task != Task::embed) {
    for (StoredModule& module : modules) module.name.insert(0, backbone);
    if (!head.dense.empty()) modules.push_back({head.dense, {"task_head.dense.0"}});
    if (!head.norm.empty()) modules.push_back({head.norm, {"task_head.norm"}});
    modules.push_back({.name = head.logits,
                       .parts = {task == Task::mask ? "head" : "task_head.output"},
                       .bias_alias = head.bias});
  }
  options.head_layers = head.layers;
  return {.skeleton = options,
          .trained_length = options.max_length,
          .context_length = options.max_length,
          .backbone = backbone,
          .modules = std::move(modules),
          .derived = {"embeddings.position_ids", "embeddings.token_type_ids"},
          .head = options.head,
          .heads = std::move(heads),
          .is_bare = task == Task::embed};
}

}  // namespace reel::nn::detail
