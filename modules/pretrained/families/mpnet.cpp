#include <nlohmann/json.hpp>

#include "pretrained/bert_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view mpnet_defaults = R"({
  "vocab_size": 30527, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512})";

std::vector<StoredModule> mpnet_modules(Dim depth) {
  using enum WeightLayout;
  std::vector<StoredModule> modules{
      {"embeddings.word_embeddings", {"tokens"}, table},
      {"embeddings.position_embeddings", {"positions"}, table},
      {"embeddings.LayerNorm", {"norm"}},
      {"encoder.relative_attention_bias", {"encoder.relative_bias"}, table}};
  add_layers(modules,
             {{"attention.attn.q", {"a.attention.query"}},
              {"attention.attn.k", {"a.attention.key"}},
              {"attention.attn.v", {"a.attention.value"}},
              {"attention.attn.o", {"a.attention.output"}},
              {"attention.LayerNorm", {"a.norm"}},
              {"intermediate.dense", {"f.feed_forward.up"}},
              {"output.dense", {"f.feed_forward.down"}},
              {"output.LayerNorm", {"f.norm"}}},
             "encoder.layer", "encoder", "af", depth);
  return modules;
}

/// MPNet is RoBERTa with T5's relative bias and no token types. Whatever its config says,
/// transformers pads with 1 and uses 32 buckets.
Architecture read_mpnet(const Settings& config) {
  config.expect_supported(config.size("relative_attention_num_buckets", 32) == 32,
                          "relative_attention_num_buckets");
  TextEncoderOptions options = bert_options(config);
  options.encoder.positions = Positions::relative;
  options.token_types = 0;
  options.padding_index = 1;
  count_after_padding(options, config);
  return encoder_architecture(options, "mpnet.", mpnet_modules(options.encoder.depth),
                              roberta_head(options.head.task, options.embedding_dropout),
                              {"pooler.", "lm_head.", "classifier.", "qa_outputs."});
}

nlohmann::json write_mpnet(const TextEncoderOptions& model, Dim length) {
  nlohmann::json config = bert_config(model, length + 2);
  config["pad_token_id"] = 1;
  return config;
}

}  // namespace

const Family mpnet_family{.model_type = "mpnet",
                          .defaults = mpnet_defaults,
                          .read = read_mpnet,
                          .write = write_mpnet,
                          .class_stem = "MPNet"};

}  // namespace reel::nn::detail
