#include "pretrained/bart_like.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::string_view whisper_defaults = R"({
  "vocab_size": 51865, "d_model": 384, "activation_function": "gelu",
  "encoder_layers": 4, "encoder_ffn_dim": 1536, "encoder_attention_heads": 6,
  "decoder_layers": 4, "decoder_ffn_dim": 1536, "decoder_attention_heads": 6,
  "pad_token_id": 50256, "eos_token_id": 50256})";

Architecture read_whisper(const Settings& config) {
  using enum WeightLayout;
  StackOptions stack = bart_stack(config, 0);
  stack.attention.unbiased_keys = true;
  const Dim vocab = config.size("vocab_size", 0);
  const SpeechTransformerOptions options{.vocab = vocab,
                                         .max_length = config.size("max_target_positions", 448),
                                         .mels = config.size("num_mel_bins", 80),
                                         .frames = 2 * config.size("max_source_positions", 1500),
                                         .stack = stack,
                                         .decoder_depth = depth_of(config, "decoder_layers"),
                                         .embedding_dropout = stack.branch_dropout,
                                         .padding_index = padding_row(config, vocab),
                                         .tie = config.flag("tie_word_embeddings", true)};
  Architecture whisper{.skeleton = options,
                       .trained_length = options.max_length,
                       .context_length = options.max_length,
                       .backbone = "model.",
                       .modules = {{"model.encoder.conv1", {"widen"}},
                                   {"model.encoder.conv2", {"halve"}},
                                   {"model.encoder.embed_positions", {"source_positions"}, table},
                                   {"model.encoder.layer_norm", {"encoder.final_norm"}},
                                   {"model.decoder.embed_tokens", {"tokens"}, table},
                                   {"model.decoder.embed_positions", {"target_positions"}, table},
                                   {"model.decoder.layer_norm", {"decoder.final_norm"}}},
                       .start_token = config.size("decoder_start_token_id", 50257, 0),
                       .reads_text = false};
  add_bart_layers(whisper.modules, "encoder", stack.depth);
  add_bart_layers(whisper.modules, "decoder", options.decoder_depth);
  whisper.modules.push_back({"proj_out", {"head"}});
  return whisper;
}

}  // namespace

const Family whisper_family{
    .model_type = "whisper", .defaults = whisper_defaults, .read = read_whisper};

}  // namespace reel::nn::detail
