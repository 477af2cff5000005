#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "pretrained/family.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view t5_defaults = R"({
  "vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_heads": 8,
  "feed_forward_proj": "relu", "eos_token_id": 1, "pad_token_id": 0})";

constexpr std::string_view t5_aliases = R"({
  "hidden_size": "d_model", "num_attention_heads": "num_heads", "num_hidden_layers": "num_layers",
  "head_dim": "d_kv"})";

/// A block numbers its sublayers in `order`.
void add_t5_stack(std::vector<StoredModule>& modules, const std::string& side,
                  std::string_view order, Dim depth, bool is_gated) {
  std::vector<StoredModule> block;
  for (const char kind : order) {
    const auto add = [&](const std::string& name, const char* part) {
      block.push_back(
          {fmt::format("layer.{}.{}", order.find(kind), name), {fmt::format("{}.{}", kind, part)}});
    };
    add("layer_norm", "norm");
    if (kind == 'f') {
      add("DenseReluDense.wi_0", "feed_forward.gate");
      add(is_gated ? "DenseReluDense.wi_1" : "DenseReluDense.wi", "feed_forward.up");
      add("DenseReluDense.wo", "feed_forward.down");
      continue;
    }
    const std::string attention = kind == 'a' ? "SelfAttention" : "EncDecAttention";
    add(attention + ".q", "attention.query");
    add(attention + ".k", "attention.key");
    add(attention + ".v", "attention.value");
    add(attention + ".o", "attention.output");
  }
  modules.push_back({side + ".block.0.layer.0.SelfAttention.relative_attention_bias",
                     {side + ".relative_bias"},
                     WeightLayout::table});
  add_layers(modules, block, side + ".block", side, order, depth);
  modules.push_back({side + ".final_layer_norm", {side + ".final_norm"}});
}

Activation t5_activation(const Settings& config, bool is_gated) {
  const std::string name = config.text("feed_forward_proj").substr(is_gated ? 6 : 0);
  const nlohmann::json own{{"feed_forward_proj", is_gated && name == "gelu" ? "gelu_new" : name}};
  return activation_of(Settings::of(own, config.path()), "feed_forward_proj");
}

Architecture read_t5(const Settings& config) {
  config.require_keys({"vocab_size", "d_model", "d_kv", "d_ff", "num_heads"});
  const bool is_gated = config.text("feed_forward_proj").starts_with("gated-");
  const double dropout = config.probability("dropout_rate", 0.1);
  const StackOptions stack{
      .dim = config.size("d_model", 0),
      .depth = depth_of(config, "num_layers"),
      .heads = config.size("num_heads", 0),
      .head_dim = config.size("d_kv", 0),
      .positions = Positions::relative,
      .relative_buckets = config.size("relative_attention_num_buckets", 32),
      .relative_max_distance = config.size("relative_attention_max_distance", 128),
      .ff_dim = config.size("d_ff", 0),
      .activation = t5_activation(config, is_gated),
      .glu = is_gated,
      .ff_bias = false,
      .norm = Norm::rms,
      .norm_position = NormPosition::pre,
      .norm_eps = config.number("layer_norm_epsilon", 1e-6),
      .attention_dropout = dropout,
      .ff_dropout = dropout,
      .branch_dropout = dropout,
      .scores = {.scale = 1}};
  // Only the first T5 is tied, and scales its output. transformers 5 writes the second key for
  // that.
  const bool is_tied =
      config.flag("tie_word_embeddings", true) && config.flag("scale_decoder_outputs", true);
  const TransformerOptions options{
      .vocab = config.size("vocab_size", 0),
      .stack = stack,
      .decoder_depth =
          depth_of(config, config.has("num_decoder_layers") ? "num_decoder_layers" : "num_layers"),
      .embedding_dropout = dropout,
      .tokens = {.scale = 1,
                 .sinusoids = false,
                 .output_dropout = dropout,
                 .output_scale = is_tied ? 1 / std::sqrt(stack.dim) : 1,
                 .tie = is_tied}};
  const Dim length = config.size("n_positions", 512);
  Architecture t5{
      .skeleton = options,
      .trained_length = length,
      .context_length = length,
      .modules = {{"shared", {"tokens"}, WeightLayout::table}},
      // The first checkpoints hold this one, which nothing has ever used.
      .derived = {"EncDecAttention.relative_attention_bias.weight"},
      .table_copies = {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"},
      .start_token = config.size("decoder_start_token_id", config.size("pad_token_id", 0, 0), 0)};
  add_t5_stack(t5.modules, "encoder", "af", stack.depth, is_gated);
  add_t5_stack(t5.modules, "decoder", "acf", options.decoder_depth, is_gated);
  t5.modules.push_back({"lm_head", {"head"}});
  if (is_tied) t5.table_copies.emplace_back("lm_head.weight");
  return t5;
}

}  // namespace

const Family t5_family{
    .model_type = "t5", .defaults = t5_defaults, .read = read_t5, .aliases = t5_aliases};

}  // namespace reel::nn::detail
