#include "pretrained/families/roberta.hpp"

#include <nlohmann/json.hpp>

namespace reel::nn::detail {
namespace {

constexpr std::string_view roberta_defaults = R"({
  "vocab_size": 50265, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "pad_token_id": 1})";

}  // namespace

Architecture read_roberta(const Settings& config) {
  TextEncoderOptions options = bert_options(config);
  count_after_padding(options, config);
  const double dropout = config.probability("classifier_dropout", options.embedding_dropout);
  return encoder_architecture(options, "roberta.", bert_modules(options.encoder.depth),
                              roberta_head(options.head.task, dropout),
                              {"pooler.", "lm_head.", "classifier.", "qa_outputs."});
}

nlohmann::json write_roberta(const TextEncoderOptions& model, Dim length) {
  const Dim padding = model.padding_index.value_or(1);
  nlohmann::json config = write_bert(model, length + padding + 1);
  config["pad_token_id"] = padding;
  return config;
}

const Family roberta_family{.model_type = "roberta",
                            .defaults = roberta_defaults,
                            .read = read_roberta,
                            .write = write_roberta,
                            .class_stem = "Roberta"};

}  // namespace reel::nn::detail
