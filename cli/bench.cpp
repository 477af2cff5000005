#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "reel/nn/engine.hpp"
#include "reel/ops/random.hpp"
#include "reel/runtime.hpp"
#include "verbs.hpp"

// As in llama-bench, the prompts are random, each run starts with an empty cache, and the result is
// the mean of the runs' rates after a warm-up. Unlike it, this also picks each likeliest token.
namespace cli {
namespace {

struct BenchFlags {
  ModelFlags model{};
  Dim prompt_tokens = 512;
  Dim decode_tokens = 128;
  Dim sequences = 1;
  Dim repetitions = 5;
  std::string cache{};
  bool json = false;
};

/// Each sequence reads `length` tokens and then `steps` - 1 more. Returns the tokens in a second.
double token_rate(const reel::nn::LanguageModel& model, const std::string& cache, Dim sequences,
                  Dim length, Dim steps) {
  reel::nn::EngineOptions options{.max_running = sequences, .kept_texts = 0};
  if (!cache.empty()) options.cache_dtype = weight_dtype_named(cache);
  reel::nn::Engine engine(model, options);
  for (Dim i = 0; i < sequences; ++i) {
    engine.add({reel::randint(reel::Key(i), {length}, 0, model.options().vocab).to_vector<Dim>(),
                {.max_tokens = steps, .sampling = {.temperature = 0}}});
  }
  const auto start = std::chrono::steady_clock::now();
  while (!engine.is_idle()) engine.step();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return static_cast<double>(engine.stats().read_tokens) / time.count();
}

void measure(const char* label, const char* key, Dim repetitions,
             const std::function<double(bool is_warm_up)>& rate, program::JsonFields& fields) {
  rate(true);
  double sum = 0;
  double squares = 0;
  for (Dim run = 0; run < repetitions; ++run) {
    const double own = rate(false);
    sum += own;
    squares += own * own;
  }
  const auto count = static_cast<double>(repetitions);
  const double deviation =
      std::sqrt(std::max(squares - sum * sum / count, 0.0) / std::max(count - 1, 1.0));
  fmt::print("{:<10}{:.1f} ± {:.1f} tokens a second\n", label, sum / count, deviation);
  fields.emplace_back(key, sum / count);
}

void run_bench(const BenchFlags& flags, const Frontend& frontend) {
  const ModelSource source = locate(flags.model, frontend);
  const auto pretrained = reel::nn::Pretrained::load(source.path, source.options);
  require_kind(pretrained.info(), reel::nn::ModelKind::language_model);
  const reel::nn::LanguageModel& model = pretrained.model();
  if (std::max(flags.prompt_tokens, flags.decode_tokens) > pretrained.context_length()) {
    throw reel::Error(
        fmt::format("the model sees at most {} tokens; lower --prompt-tokens or --decode-tokens",
                    pretrained.context_length()));
  }
  program::JsonFields fields{{"threads", reel::threads()},
                             {"weight_bytes", pretrained.info().weight_bytes},
                             {"prompt_tokens", flags.prompt_tokens},
                             {"decode_tokens", flags.decode_tokens},
                             {"sequences", flags.sequences}};
  if (flags.prompt_tokens > 0) {
    measure(
        "Prompt", "prompt_tokens_per_second", flags.repetitions,
        [&](bool /*is_warm_up*/) {
          return token_rate(model, flags.cache, 1, flags.prompt_tokens, 1);
        },
        fields);
  }
  if (flags.decode_tokens > 0) {
    const auto rate = [&](bool is_warm_up) {
      const Dim steps = is_warm_up ? std::min<Dim>(flags.decode_tokens, 10) : flags.decode_tokens;
      return token_rate(model, flags.cache, flags.sequences, 1, steps);
    };
    measure("Decoding", "decode_tokens_per_second", flags.repetitions, rate, fields);
  }
  if (flags.json) program::print_json(fields);
}

}  // namespace

void define_bench(CLI::App& verb, const Frontend& frontend) {
  using program::whole_number;
  const auto flags = std::make_shared<BenchFlags>();
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  verb.add_option("--prompt-tokens", flags->prompt_tokens, "The prompt's length; 0 leaves it out")
      ->transform(whole_number(0))
      ->capture_default_str();
  verb.add_option("--decode-tokens", flags->decode_tokens, "The steps of decoding; 0 leaves it out")
      ->transform(whole_number(0))
      ->capture_default_str();
  verb.add_option("--sequences", flags->sequences, "Decode so many together, and count them all")
      ->transform(whole_number(1, 4096))
      ->capture_default_str();
  verb.add_option("--repetitions", flags->repetitions, "The timed runs of each")
      ->transform(whole_number(1, 1e4))
      ->capture_default_str();
  verb.add_option("--cache", flags->cache, "The dtype of keys and values; llama-bench's is f16")
      ->check(CLI::IsMember({"f32", "f16", "bf16"}));
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_bench(*flags, frontend); });
}

}  // namespace cli
