#include "pretrained/families/roberta.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view xlm_roberta_defaults = R"({
  "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "pad_token_id": 1})";

}  // namespace

// XLM-R is RoBERTa with another tokenizer.
const Family xlm_roberta_family{.model_type = "xlm-roberta",
                                .defaults = xlm_roberta_defaults,
                                .read = read_roberta,
                                .write = write_roberta,
                                .class_stem = "XLMRoberta"};

}  // namespace reel::nn::detail
