#include "pretrained/bert_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view bert_defaults = R"({
  "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "pad_token_id": 0})";

StoredHead bert_head(const TextEncoderOptions& options, const Settings& config) {
  const double dropout = config.probability("classifier_dropout", options.embedding_dropout);
  switch (options.head.task) {
    case Task::classify:
      return {.layers = {.dense = {{}}, .dropout = dropout},
              .dense = "bert.pooler.dense",
              .logits = "classifier"};
    case Task::tag: return {.layers = {.dropout = dropout}, .logits = "classifier"};
    case Task::answer: return {.logits = "qa_outputs"};
    case Task::mask:
      return {.layers = {.dense = {{.activation = *options.encoder.activation}}, .norm = true},
              .dense = "cls.predictions.transform.dense",
              .norm = "cls.predictions.transform.LayerNorm",
              .logits = "cls.predictions.decoder",
              .bias = "cls.predictions.bias"};
    default: return {};
  }
}

Architecture read_bert(const Settings& config) {
  const TextEncoderOptions options = bert_options(config);
  return encoder_architecture(options, "bert.", bert_modules(options.encoder.depth),
                              bert_head(options, config),
                              {"pooler.", "cls.", "classifier.", "qa_outputs."});
}

}  // namespace

const Family bert_family{.model_type = "bert",
                         .defaults = bert_defaults,
                         .read = read_bert,
                         .write = write_bert,
                         .class_stem = "Bert"};

}  // namespace reel::nn::detail
