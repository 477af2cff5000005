#include "pretrained/generation_config.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace reel::nn::detail {

std::vector<Dim> end_tokens_of(const Settings& generation) {
  // Some converters write -1 for none.
  if (generation.at("eos_token_id") == -1) return {};
  return generation.ids("eos_token_id");
}

namespace {

std::vector<LogitsProcessor> processors_in(const Settings& generation) {
  std::vector<LogitsProcessor> chain;
  if (const Dim length = generation.size("no_repeat_ngram_size", 0, 0); length > 0) {
    chain.push_back(processors::no_repeated_ngrams(length));
  }
  std::vector<std::vector<Dim>> phrases;
  for (const nlohmann::json& words : generation.at("bad_words_ids")) {
    const Settings entry = Settings::of({{"bad_words_ids", words}}, generation.path());
    std::vector<Dim> phrase = entry.ids("bad_words_ids");
    // As in transformers, an end token by itself stays allowed.
    const bool is_end =
        phrase.size() == 1 && std::ranges::count(end_tokens_of(generation), phrase[0]) > 0;
    if (!phrase.empty() && !is_end) phrases.push_back(std::move(phrase));
  }
  if (!phrases.empty()) chain.push_back(processors::banned(phrases));
  // min_length counts the prompt, which has a token at least.
  const Dim count = generation.size("min_new_tokens", 0, 0);
  const Dim length = generation.has("min_new_tokens") ? 0 : generation.size("min_length", 0, 0);
  if (count > 0 || length > 1) chain.push_back(processors::min_tokens(count, length));
  if (generation.has("forced_bos_token_id")) {
    // It follows a prompt of one token, such as a decoder's start, and no other.
    chain.emplace_back([force = processors::forced_start(generation.ids("forced_bos_token_id"))](
                           const Tensor& logits, const TextSoFar& text) {
      return text.tokens.size() == 1 ? force(logits, text) : logits;
    });
  }
  if (generation.has("forced_eos_token_id")) {
    chain.push_back(processors::forced_end(generation.ids("forced_eos_token_id")));
  }
  phrases.clear();
  for (const Dim token : generation.ids("suppress_tokens")) phrases.push_back({token});
  if (!phrases.empty()) chain.push_back(processors::banned(phrases));
  if (generation.is_on("begin_suppress_tokens")) {
    chain.push_back(processors::banned_first(generation.ids("begin_suppress_tokens")));
  }
  return chain;
}

}  // namespace

GenerateOptions greedy_options_of(const Settings& generation) {
  generation.expect_off({"constraints", "encoder_no_repeat_ngram_size",
                         "exponential_decay_length_penalty", "force_words_ids", "sequence_bias",
                         "stop_strings", "token_healing", "watermarking_config"});
  for (const char* key : {"guidance_scale", "encoder_repetition_penalty"}) {
    generation.expect_supported(generation.number(key, 1) == 1, key);
  }

  GenerateOptions options{
      .sampling = {.temperature = 0},
      .repetition_penalty = generation.number("repetition_penalty", 1),
      .processors = processors_in(generation),
      .speculation = std::min<Dim>(generation.size("prompt_lookup_num_tokens", 0, 0), 256)};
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
  // Contrastive search and DoLa choose tokens in place of sampling.
  generation.expect_off({"penalty_alpha", "dola_layers"});
  const bool samples = generation.flag("do_sample", false);
  if (samples) {
    generation.expect_off({"top_h", "epsilon_cutoff", "eta_cutoff"});
    generation.expect_supported(generation.number("typical_p", 1) == 1, "typical_p");
  }
  SamplingOptions sampling{.temperature = samples ? generation.number("temperature", 1) : 0,
                           .top_k = 50};
  try {
    // vLLM writes -1 for no limit.
    sampling.top_k = generation.at("top_k") == -1 ? 0 : generation.size("top_k", 50, 0);
    sampling.top_p = generation.probability("top_p", 1);
    sampling.min_p = generation.probability("min_p", 0);
  } catch (const Error&) {
    // Without do_sample these two only serve a caller who turns sampling on.
    if (samples) throw;
  }
  return sampling;
}

std::optional<BeamOptions> beam_options_of(const Settings& generation) {
  const Dim beams = generation.size("num_beams", 1);
  if (beams == 1) return std::nullopt;
  generation.expect(!generation.flag("do_sample", false), "num_beams",
                    "and reel does not sample beams");
  generation.expect_supported(generation.size("num_beam_groups", 1) == 1, "num_beam_groups");
  const nlohmann::json& penalty = generation.at("length_penalty");
  generation.expect(penalty.is_null() || penalty.is_number(), "length_penalty",
                    "which is not a number");
  const bool never_guesses = generation.at("early_stopping") == "never";
  return BeamOptions{.beam = beams,
                     .length_penalty = LengthPenalty::power,
                     .alpha = penalty.is_null() ? 1 : penalty.get<double>(),
                     .early_stopping = !never_guesses && generation.flag("early_stopping", false),
                     .as_transformers = !never_guesses};
}

}  // namespace reel::nn::detail
