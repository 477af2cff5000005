#include "reel/train/perplexity.hpp"

#include <fmt/format.h>

#include <iostream>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "reel/io.hpp"
#include "reel/modes.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"
#include "reel/train/outputs.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct PerplexityFlags {
  ModelFlags model{};
  std::string text{};
  Dim context = 0;
  Dim windows = 0;
  bool second_half = false;
  std::string logits{};
  bool json = false;
};

bool holds_logits(const std::string& path) {
  const std::map<std::string, reel::Shape> shapes = reel::TensorFile(path).shapes();
  return shapes.size() == 2 && shapes.contains("ids") && shapes.contains("logits");
}

void save_logits(const reel::nn::LanguageModel& model, const reel::train::TokenExample& example,
                 const std::string& path) {
  const reel::NoGrad no_grad;
  const reel::Tensor ids = slice(reel::from_values(example.ids, {1, -1}), 1, 0, -1);
  reel::save({{"ids", ids}, {"logits", model(ids, reel::nn::Pass::inference())}}, path);
}

/// Cuts the windows of a plain text as llama-perplexity does. A short last one is left out.
void keep_second_halves(std::vector<reel::train::TokenExample>& windows,
                        const reel::Tokenizer& tokenizer) {
  const Dim length = std::ssize(windows.front().ids) - 1;
  const std::vector<Dim> start = tokenizer.encode("");
  if (length < 3 || windows.front().first_target != 1) {
    throw reel::Error("--second-half needs plain text, in windows of at least 3 tokens");
  }
  std::erase_if(windows, [&](const auto& window) { return std::ssize(window.ids) < length; });
  for (reel::train::TokenExample& window : windows) {
    window.ids.resize(length);
    window.first_target = length / 2 + 1;
    if (!start.empty() && start[0] == tokenizer.start_token()) window.ids[0] = start[0];
  }
}

void run_perplexity(const PerplexityFlags& flags, const Frontend& frontend) {
  if (!flags.logits.empty()) reel::train::require_free_file(flags.logits, holds_logits);
  const auto [pretrained, tokenizer] =
      open_model(flags.model, frontend, flags.logits.empty() && !flags.second_half);
  std::vector<reel::train::TokenExample> examples = reel::train::read_examples(
      flags.text, pretrained, tokenizer, {.context = flags.context, .warnings = &std::cerr});
  if (flags.windows > 0 && flags.windows < std::ssize(examples)) examples.resize(flags.windows);
  if (flags.second_half) keep_second_halves(examples, tokenizer);
  if (!flags.logits.empty()) save_logits(pretrained.model(), examples.front(), flags.logits);

  const reel::train::Perplexity result =
      pretrained.start_token()
          ? reel::train::perplexity(pretrained.model<reel::nn::Transformer>(), examples,
                                    {frontend.progress})
          : reel::train::perplexity(pretrained.model(), examples, {frontend.progress});
  fmt::print("Perplexity: {:.2f} over {} tokens\n", result.value, result.tokens);
  if (!flags.json) return;
  program::print_json(
      {{"perplexity", result.value}, {"loss", result.loss}, {"tokens", result.tokens}});
}

}  // namespace

void define_perplexity(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<PerplexityFlags>();
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  add_text(verb, "--text", flags->text, "Plain text, or a table as for finetune")->required();
  verb.add_option("--context", flags->context, "Tokens in a window; by default up to 1024")
      ->transform(program::whole_number(1));
  verb.add_option("--windows", flags->windows, "Score only so many of the first windows, or rows")
      ->transform(program::whole_number(1));
  verb.add_flag("--second-half", flags->second_half,
                "Score only each window's second half, as llama-perplexity does");
  add_text(verb, "--logits", flags->logits, "Save the first window's ids and logits in this file");
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_perplexity(*flags, frontend); });
}

}  // namespace cli
