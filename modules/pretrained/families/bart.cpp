#include "pretrained/bart_like.hpp"
#include "pretrained/bert_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view bart_defaults = R"({
  "vocab_size": 50265, "max_position_embeddings": 1024, "d_model": 1024, "activation_function": "gelu",
  "encoder_layers": 12, "encoder_ffn_dim": 4096, "encoder_attention_heads": 16,
  "decoder_layers": 12, "decoder_ffn_dim": 4096, "decoder_attention_heads": 16,
  "pad_token_id": 1, "eos_token_id": 2})";

constexpr std::string_view bart_aliases = R"({
  "hidden_size": "d_model", "num_attention_heads": "encoder_attention_heads"})";

/// `prefix` starts the skeleton's names for the encoder's positions and their norm.
Architecture bart_backbone(const SkeletonOptions& skeleton, const Settings& config,
                           const std::string& prefix) {
  using enum WeightLayout;
  const Dim length = config.size("max_position_embeddings", 0);
  Architecture bart{.skeleton = skeleton,
                    .trained_length = length,
                    .context_length = length,
                    .backbone = "model.",
                    .modules = {{"model.shared", {"tokens"}, table},
                                {"model.encoder.embed_positions", {prefix + "positions"}, table},
                                {"model.encoder.layernorm_embedding", {prefix + "norm"}},
                                {"model.decoder.embed_positions", {"target_positions"}, table},
                                {"model.decoder.layernorm_embedding", {"target_norm"}}},
                    .derived = {"coder.version"},
                    .table_copies = {"model.encoder.embed_tokens.weight",
                                     "model.decoder.embed_tokens.weight", "lm_head.weight"}};
  add_bart_layers(bart.modules, "encoder", depth_of(config, "encoder_layers"));
  add_bart_layers(bart.modules, "decoder", depth_of(config, "decoder_layers"));
  return bart;
}

TransformerOptions bart_options(const Settings& config) {
  config.require_keys({"max_position_embeddings"});
  config.expect_supported(config.flag("tie_word_embeddings", true), "tie_word_embeddings");
  const StackOptions stack = bart_stack(config, 0.1);
  const Dim vocab = config.size("vocab_size", 0);
  TransformerOptions options{
      .vocab = vocab,
      .max_length = config.size("max_position_embeddings", 0),
      .stack = stack,
      .decoder_depth = depth_of(config, "decoder_layers"),
      .embedding_dropout = stack.branch_dropout,
      .tokens = {.position_offset = 2, .norm = true, .padding_index = padding_row(config, vocab)}};
  if (!config.flag("scale_embedding", false)) options.tokens.scale = 1;
  return options;
}

Architecture read_bart(const Settings& config) {
  Architecture bart = bart_backbone(bart_options(config), config, "source_");
  bart.zeros = {"final_logits_bias"};
  bart.start_token = config.size("decoder_start_token_id", 2, 0);
  bart.modules.push_back({"lm_head", {"head"}});
  return bart;
}

Architecture read_bart_classifier(const Settings& config) {
  config.expect_off({"scale_embedding"});
  const TransformerOptions both = bart_options(config);
  const double dropout = config.probability("classifier_dropout", 0);
  TextEncoderOptions options{
      .vocab = both.vocab,
      .max_length = both.max_length,
      .encoder = both.stack,
      .head = configured_head(config),
      // A text's last token is its end token.
      .head_layers = {{Pooling::last}, dropout, {HeadLayer()}, false, dropout},
      .embedding_dropout = both.embedding_dropout,
      .padding_index = both.tokens.padding_index,
      .position_offset = both.tokens.position_offset,
      .decoder = {both.decoder_depth, config.size("decoder_start_token_id", 2, 0)}};
  options.encoder.norm_position = NormPosition::post;
  config.expect(options.head.task == Task::classify, "architectures",
                "and the only head that reel has for BART classifies");
  Architecture bart = bart_backbone(options, config, "");
  bart.modules.insert(bart.modules.end(), {{"classification_head.dense", {"task_head.dense.0"}},
                                           {"classification_head.out_proj", {"task_head.output"}}});
  bart.head = options.head;
  bart.heads = {"classification_head.", "lm_head.", "final_logits_bias"};
  return bart;
}

const Family bart_classifier_family{.model_type = "bart",
                                    .defaults = bart_defaults,
                                    .read = read_bart_classifier,
                                    .aliases = bart_aliases,
                                    .class_stem = "Bart"};

}  // namespace

const Family bart_family{.model_type = "bart",
                         .defaults = bart_defaults,
                         .read = read_bart,
                         .aliases = bart_aliases,
                         .with_head = &bart_classifier_family};

}  // namespace reel::nn::detail
