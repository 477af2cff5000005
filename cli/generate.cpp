#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

namespace nn = reel::nn;

/// One that is not given leaves the choice to the model's folder.
struct GenerateFlags {
  ModelFlags model{};
  std::string prompt{};
  std::optional<Dim> max_tokens{};
  bool greedy = false;
  std::optional<double> temperature{};
  std::optional<Dim> top_k{};
  std::optional<double> top_p{};
  std::optional<double> repetition_penalty{};
  std::string stop{};
  Dim seed = 1;
  bool ids = false;
  bool json = false;
};

/// The folder's options, and over them the flags. Without --greedy it samples in any case.
nn::GenerateOptions options_for(const GenerateFlags& flags, const nn::Pretrained& pretrained) {
  const bool is_greedy = flags.greedy || flags.temperature == 0.0;
  nn::GenerateOptions options =
      is_greedy ? pretrained.greedy_options() : pretrained.generate_options();
  if (flags.max_tokens) {
    options.max_tokens = *flags.max_tokens;
    options.max_length = 0;
  }
  options.repetition_penalty = flags.repetition_penalty.value_or(options.repetition_penalty);
  if (is_greedy) return options;
  nn::SamplingOptions& sampling = options.sampling;
  sampling = {flags.temperature.value_or(sampling.temperature > 0 ? sampling.temperature : 1),
              flags.top_k.value_or(sampling.top_k), flags.top_p.value_or(sampling.top_p)};
  return options;
}

/// With nothing to continue, the model goes on from the end of an earlier text.
std::string prompt_for(const GenerateFlags& flags, const nn::Pretrained& pretrained,
                       const reel::Tokenizer& tokenizer) {
  if (!tokenizer.encode(flags.prompt).empty()) return flags.prompt;
  const std::vector<Dim> ends = pretrained.end_tokens();
  const std::optional<Dim> end = ends.empty() ? tokenizer.end_token() : ends.front();
  return end ? tokenizer.token(*end) : flags.prompt;
}

void report_dropped(const nn::Continuation& result, Dim prompt_tokens, Dim context) {
  if (result.dropped_from_prompt > 0) {
    fmt::print(stderr,
               "The prompt has {} tokens, over the model's {}, so its first {} were left out\n",
               prompt_tokens, context, result.dropped_from_prompt);
  }
  if (result.dropped_later > 0) {
    fmt::print(stderr, "The text outgrew the model's {} tokens, so its oldest {} were left out\n",
               context, result.dropped_later);
  }
}

std::string name_of(nn::Ending ending) {
  switch (ending) {
    case nn::Ending::max_tokens: return "max_tokens";
    case nn::Ending::end_token: return "end_token";
    case nn::Ending::stop_string: return "stop_string";
    case nn::Ending::cancelled: break;
  }
  return "cancelled";
}

void run_generate(const GenerateFlags& flags, const Frontend& frontend) {
  const auto [pretrained, tokenizer] = open_model(flags.model, frontend);
  nn::TextOptions text{.encode = with_special_names};
  if (!flags.stop.empty()) text.stop_strings = {flags.stop};
  if (!flags.ids) {
    text.on_text = [](Dim /*prompt*/, std::string_view piece) {
      fmt::print("{}", piece);
      return std::fflush(stdout) == 0;
    };
  }
  const std::string prompt = prompt_for(flags, pretrained, tokenizer);
  const nn::Continuation result = generate(reel::Key(flags.seed), pretrained.model(), tokenizer,
                                           {prompt}, options_for(flags, pretrained), text)[0];

  if (flags.ids) fmt::print("{}", fmt::join(result.tokens, " "));
  if (flags.ids || flags.json || isatty(STDOUT_FILENO) != 0) fmt::print("\n");
  const Dim prompt_tokens = std::ssize(tokenizer.encode(prompt, text.encode));
  report_dropped(result, prompt_tokens, pretrained.context_length());
  if (!flags.json) return;
  program::print_json({{"text", result.text},
                       {"ids", result.tokens},
                       {"tokens", std::ssize(result.tokens)},
                       {"ending", name_of(result.ending)},
                       {"prompt_tokens", prompt_tokens},
                       {"dropped_from_prompt", result.dropped_from_prompt},
                       {"dropped_later", result.dropped_later}});
}

}  // namespace

void define_generate(CLI::App& verb, const Frontend& frontend) {
  using program::number;
  using program::whole_number;
  const auto flags = std::make_shared<GenerateFlags>();
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  verb.add_option("--prompt", flags->prompt, "The text to continue")->required();
  verb.add_option("--max-tokens", flags->max_tokens,
                  "The most tokens to add; by default the folder's, or 100")
      ->transform(whole_number(0));
  verb.add_flag("--greedy", flags->greedy, "Always take the likeliest token");
  verb.add_option("--temperature", flags->temperature, "Lower is safer")->transform(number(0, 100));
  verb.add_option("--top-k", flags->top_k, "Choose among this many tokens; 0 for all")
      ->transform(whole_number(0));
  verb.add_option("--top-p", flags->top_p, "Choose within this share of the probability")
      ->transform(number(1e-3, 1));
  verb.add_option("--repetition-penalty", flags->repetition_penalty, "Above 1, repeat less")
      ->transform(number(0.01, 100));
  add_text(verb, "--stop", flags->stop, "End before this text");
  verb.add_option("--seed", flags->seed, "The same seed gives the same text")
      ->transform(whole_number(0, 1e15))
      ->capture_default_str();
  verb.add_flag("--ids", flags->ids, "Print the tokens' ids instead of their text");
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_generate(*flags, frontend); });
}

}  // namespace cli
