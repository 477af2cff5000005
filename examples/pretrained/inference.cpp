#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "data.hpp"

namespace example {
namespace {

constexpr Dim perplexity_window = 1024;

/// The folder's options, and over them the flags. Without --greedy it samples in any case.
nn::GenerateOptions options_for(const GenerateFlags& flags, const nn::Pretrained& pretrained) {
  nn::GenerateOptions options = pretrained.generate_options();
  const auto take = []<class Number>(Number flag, Number& option) {
    if (flag >= 0) option = flag;
  };
  nn::SamplingOptions& sampling = options.sampling;
  if (sampling.temperature == 0) sampling.temperature = 1;
  take(flags.sampling.temperature, sampling.temperature);
  take(flags.sampling.top_k, sampling.top_k);
  take(flags.sampling.top_p, sampling.top_p);
  take(flags.repetition_penalty, options.repetition_penalty);
  take(flags.max_tokens, options.max_tokens);
  if (flags.greedy) sampling.temperature = 0;
  return options;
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

bool holds_logits(const std::string& path) {
  const std::map<std::string, reel::Shape> shapes = reel::TensorFile(path).shapes();
  return shapes.size() == 2 && shapes.contains("ids") && shapes.contains("logits");
}

void print_ids(const std::vector<Dim>& ids) { fmt::print("{}\n", fmt::join(ids, " ")); }

}  // namespace

void tokenize_command(const std::string& folder, const std::string& file) {
  const reel::Tokenizer tokenizer = reel::Tokenizer::load(base_folder(folder));
  print_ids(tokenizer.encode(reel::read_text(file), like_hugging_face));
}

void generate_command(const GenerateFlags& flags) {
  const Model model = open_model(flags.model);
  nn::TextOptions text{.encode = like_hugging_face};
  if (!flags.stop.empty()) text.stop_strings = {flags.stop};
  if (!flags.ids) {
    text.on_text = [](Dim /*prompt*/, std::string_view piece) {
      fmt::print("{}", piece);
      return std::fflush(stdout) == 0;
    };
  }
  // With nothing to continue, go on from the end of an earlier text.
  std::string prompt = flags.prompt;
  const std::vector<Dim> ends = model.pretrained.end_tokens();
  if (model.tokenizer.encode(prompt).empty() && !ends.empty()) {
    prompt = model.tokenizer.token(ends.front());
  }
  const auto results = generate(Key(flags.seed), model.pretrained.model(), model.tokenizer,
                                {prompt}, options_for(flags, model.pretrained), text);
  if (flags.ids) {
    print_ids(results[0].tokens);
  } else if (isatty(STDOUT_FILENO) != 0) {
    fmt::print("\n");
  }
  report_dropped(results[0], std::ssize(model.tokenizer.encode(prompt, text.encode)),
                 model.pretrained.context_length());
}

void perplexity_command(const PerplexityFlags& flags) {
  if (!flags.logits.empty()) require_free_file(flags.logits, holds_logits);
  const Model model = open_model(flags.model);
  const nn::LanguageModel& network = model.pretrained.model();
  const std::vector<Example> examples =
      read_examples(flags.text, model, flags.context, perplexity_window);
  if (!flags.logits.empty()) {
    const reel::NoGrad no_grad;
    const Tensor ids = slice(reel::from_values(examples[0].ids, {1, -1}), 1, 0, -1);
    reel::save({{"ids", ids}, {"logits", network(ids, nn::Pass::inference())}}, flags.logits);
  }
  const double loss = evaluate(network, examples);
  const Dim tokens = count_targets(examples);
  fmt::print("Perplexity: {:.2f} over {} tokens\n", std::exp(loss), tokens);
  if (flags.json) print_json({{"perplexity", std::exp(loss)}, {"loss", loss}, {"tokens", tokens}});
}

}  // namespace example
