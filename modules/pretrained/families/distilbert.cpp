#include <nlohmann/json.hpp>

#include "pretrained/bert_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view distilbert_defaults = R"({
  "vocab_size": 30522, "max_position_embeddings": 512, "n_layers": 6, "n_heads": 12, "dim": 768,
  "hidden_dim": 3072, "activation": "gelu", "pad_token_id": 0})";

constexpr std::string_view distilbert_aliases = R"({
  "hidden_size": "dim", "num_attention_heads": "n_heads", "num_hidden_layers": "n_layers"})";

std::vector<StoredModule> distilbert_modules(Dim depth) {
  using enum WeightLayout;
  std::vector<StoredModule> modules{{"embeddings.word_embeddings", {"tokens"}, table},
                                    {"embeddings.position_embeddings", {"positions"}, table},
                                    {"embeddings.LayerNorm", {"norm"}}};
  add_layers(modules,
             {{"attention.q_lin", {"a.attention.query"}},
              {"attention.k_lin", {"a.attention.key"}},
              {"attention.v_lin", {"a.attention.value"}},
              {"attention.out_lin", {"a.attention.output"}},
              {"sa_layer_norm", {"a.norm"}},
              {"ffn.lin1", {"f.feed_forward.up"}},
              {"ffn.lin2", {"f.feed_forward.down"}},
              {"output_layer_norm", {"f.norm"}}},
             "transformer.layer", "encoder", "af", depth);
  return modules;
}

StoredHead distilbert_head(const TextEncoderOptions& options, const Settings& config) {
  switch (options.head.task) {
    case Task::classify:
      return {.layers = {.dense = {{.activation = Activation::relu}},
                         .dropout = config.probability("seq_classif_dropout", 0.2)},
              .dense = "pre_classifier",
              .logits = "classifier"};
    case Task::tag:
      return {.layers = {.dropout = options.embedding_dropout}, .logits = "classifier"};
    case Task::answer:
      return {.layers = {.dropout = config.probability("qa_dropout", 0.1)}, .logits = "qa_outputs"};
    case Task::mask:
      return {.layers = {.dense = {{.activation = *options.encoder.activation}}, .norm = true},
              .dense = "vocab_transform",
              .norm = "vocab_layer_norm",
              .logits = "vocab_projector"};
    default: return {};
  }
}

/// DistilBERT is BERT with no token types, and no dropout after attention. Its files hold the
/// position table even if that is sinusoidal.
Architecture read_distilbert(const Settings& config) {
  config.require_keys({"vocab_size", "max_position_embeddings", "n_heads", "dim", "hidden_dim"});
  const Dim dim = config.size("dim", 0);
  const Dim heads = config.size("n_heads", 0);
  config.expect(dim % heads == 0, "n_heads", "which does not divide dim");
  const Dim depth = depth_of(config, "n_layers");
  const Dim vocab = config.size("vocab_size", 0);
  const double dropout = config.probability("dropout", 0.1);
  const TextEncoderOptions options{
      .vocab = vocab,
      .max_length = config.size("max_position_embeddings", 0),
      .encoder = {.dim = dim,
                  .depth = depth,
                  .heads = heads,
                  .attention_bias = true,
                  .ff_dim = config.size("hidden_dim", 0),
                  .activation = activation_of(config, "activation"),
                  .norm_position = NormPosition::post,
                  .norm_eps = 1e-12,
                  .attention_dropout = config.probability("attention_dropout", 0.1),
                  .branch_dropout = dropout,
                  .per_layer = std::vector<AttentionOverrides>(depth, {.branch_dropout = 0})},
      .head = configured_head(config),
      .embedding_dropout = dropout,
      .padding_index = padding_row(config, vocab),
      .tie = config.flag("tie_word_embeddings", true)};
  return encoder_architecture(options, "distilbert.", distilbert_modules(depth),
                              distilbert_head(options, config),
                              {"vocab_", "pre_classifier.", "classifier.", "qa_outputs."});
}

nlohmann::json write_distilbert(const TextEncoderOptions& model, Dim length) {
  const StackOptions& stack = model.encoder;
  return {{"vocab_size", model.vocab},
          {"max_position_embeddings", length},
          {"dim", stack.dim},
          {"n_layers", stack.depth},
          {"n_heads", stack.heads},
          {"hidden_dim", stack.ff_dim},
          {"activation", activation_name(*stack.activation)},
          {"dropout", stack.branch_dropout},
          {"attention_dropout", stack.attention_dropout},
          {"seq_classif_dropout", model.head_layers.dropout},
          {"qa_dropout", model.head_layers.dropout},
          {"pad_token_id", padding_id(model.padding_index)},
          {"tie_word_embeddings", model.tie}};
}

}  // namespace

const Family distilbert_family{.model_type = "distilbert",
                               .defaults = distilbert_defaults,
                               .read = read_distilbert,
                               .write = write_distilbert,
                               .aliases = distilbert_aliases,
                               .class_stem = "DistilBert"};

}  // namespace reel::nn::detail
