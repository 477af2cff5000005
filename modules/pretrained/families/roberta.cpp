#include "pretrained/families/roberta.hpp"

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

const Family roberta_family{.model_type = "roberta",
                            .defaults = roberta_defaults,
                            .read = read_roberta,
                            .class_stem = "Roberta"};

}  // namespace reel::nn::detail
