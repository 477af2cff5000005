#include "pretrained/generation_config.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace reel::nn::detail {

std::vector<Dim> end_tokens_of(const Settings& generation) {
  // Some converters write -1 for none.
  if (generation.at("eos_token_id") == -1) return {};
  return generation.ids("eos_token_id");
}

GenerateOptions greedy_options_of(const Settings& generation) {
  generation.expect_off({"bad_words_ids", "begin_suppress_tokens", "constraints",
                         "encoder_no_repeat_ngram_size", "exponential_decay_length_penalty",
                         "force_words_ids", "min_new_tokens", "no_repeat_ngram_size",
                         "sequence_bias", "stop_strings", "suppress_tokens", "token_healing",
                         "watermarking_config"});
  for (const char* key : {"forced_bos_token_id", "forced_eos_token_id"}) {
    generation.expect_supported(!generation.has(key), key);
  }
  for (const char* key : {"guidance_scale", "encoder_repetition_penalty"}) {
    generation.expect_supported(generation.number(key, 1) == 1, key);
  }
  // min_length counts the prompt, which has a token at least.
  generation.expect_supported(generation.number("min_length", 0) <= 1, "min_length");

  GenerateOptions options{.sampling = {.temperature = 0},
                          .repetition_penalty = generation.number("repetition_penalty", 1)};
  // Older releases of transformers wrote their default of 20 into config.json.
  const bool is_leftover = generation.has("model_type") && generation.at("max_length") == 20;
  if (generation.has("max_new_tokens")) {
    options.max_tokens = generation.size("max_new_tokens", 0);
  } else if (generation.has("max_length") && !is_leftover) {
    options.max_length = generation.size("max_length", 0);
    options.max_tokens = std::max<Dim>(options.max_length - 1, 1);
  }
  return options;
}

SamplingOptions sampling_options_of(const Settings& generation) {
  // Beam search, contrastive search and DoLa choose tokens in place of sampling.
  generation.expect_supported(generation.number("num_beams", 1) == 1, "num_beams");
  generation.expect_off({"penalty_alpha", "dola_layers"});
  const bool samples = generation.flag("do_sample", false);
  if (samples) {
    generation.expect_off({"min_p", "top_h", "epsilon_cutoff", "eta_cutoff"});
    generation.expect_supported(generation.number("typical_p", 1) == 1, "typical_p");
  }
  SamplingOptions sampling{.temperature = samples ? generation.number("temperature", 1) : 0,
                           .top_k = 50};
  try {
    // vLLM writes -1 for no limit.
    sampling.top_k = generation.at("top_k") == -1 ? 0 : generation.size("top_k", 50, 0);
    sampling.top_p = generation.probability("top_p", 1);
  } catch (const Error&) {
    // Without do_sample these two only serve a caller who turns sampling on.
    if (samples) throw;
  }
  return sampling;
}

}  // namespace reel::nn::detail
