#include <fmt/ranges.h>

#include <algorithm>

#include "generation_flags.hpp"
#include "reel/text/chat_template.hpp"
#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

namespace nn = reel::nn;

struct GenerateFlags : GenerationFlags {
  ModelFlags model{};
  std::string prompt{};
  std::string file{};
};

/// With nothing to continue, a language model goes on from the end of an earlier text.
std::string prompt_for(const std::string& prompt, const Model& model) {
  const auto& [pretrained, tokenizer] = model;
  if (pretrained.start_token() || !tokenizer.encode(prompt).empty()) return prompt;
  const std::vector<Dim> ends = pretrained.end_tokens();
  const std::optional<Dim> end = ends.empty() ? tokenizer.end_token() : ends.front();
  return end ? tokenizer.token(*end) : prompt;
}

void report_dropped(const nn::Continuation& result, Dim prompt_tokens,
                    const nn::Pretrained& model) {
  const Dim context = model.context_length();
  if (result.dropped_from_prompt > 0) {
    fmt::print(
        stderr, "The prompt has {} tokens, over the model's {}, so its {} {} were left out\n",
        prompt_tokens, context, model.start_token() ? "last" : "first", result.dropped_from_prompt);
  }
  if (result.dropped_later > 0) {
    fmt::print(stderr, "The text outgrew the model's {} tokens, so its oldest {} were left out\n",
               context, result.dropped_later);
  }
}

std::vector<nn::Continuation> generated(const GenerateFlags& flags, const Model& model,
                                        const std::vector<std::string>& prompts, bool streams) {
  nn::TextOptions text{.encode = with_special_names};
  if (!flags.stop.empty()) text.stop_strings = {flags.stop};
  if (streams)
    text.on_text = [](Dim /*prompt*/, std::string_view piece) { return print_piece(piece); };
  const auto with = [&](const auto& network) {
    return generate(
        reel::Key(flags.seed), network, model.tokenizer, prompts,
        with_flags(model.pretrained.generate_options(decoding_of(flags)), flags, model.tokenizer),
        text);
  };
  return model.pretrained.start_token() ? with(model.pretrained.model<nn::Transformer>())
                                        : with(model.pretrained.model());
}

void report(const GenerateFlags& flags, const Model& model, const std::string& prompt,
            const nn::Continuation& result) {
  const Dim prompt_tokens = std::ssize(model.tokenizer.encode(prompt, with_special_names));
  report_dropped(result, prompt_tokens, model.pretrained);
  if (!flags.json) return;
  program::JsonFields fields = fields_of(result, model.tokenizer);
  fields.insert(fields.end(), {{"prompt_tokens", prompt_tokens},
                               {"dropped_from_prompt", result.dropped_from_prompt},
                               {"dropped_later", result.dropped_later}});
  program::print_json(fields);
}

/// Each line of the file gives one line.
void generate_lines(const GenerateFlags& flags, const Frontend& frontend) {
  std::vector<std::string> prompts = lines_of(flags.file);
  const Model model = open_model(flags.model, frontend, true);
  for (std::string& prompt : prompts) prompt = prompt_for(prompt.insert(0, flags.prompt), model);
  const std::vector<nn::Continuation> results = generated(flags, model, prompts, false);
  for (std::size_t i = 0; i < results.size(); ++i) {
    std::string line =
        flags.ids ? fmt::format("{}", fmt::join(results[i].tokens, " ")) : results[i].text;
    std::ranges::replace_if(
        line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    if (!flags.json) fmt::print("{}\n", line);
    report(flags, model, prompts[i], results[i]);
  }
  for (const nn::Continuation& result : results) require_complete(flags, result);
}

void generate_one(const GenerateFlags& flags, const Frontend& frontend) {
  const Model model = open_model(flags.model, frontend, true);
  const std::string prompt = prompt_for(flags.prompt, model);
  const nn::Continuation result = generated(flags, model, {prompt}, !flags.ids)[0];
  end_text(flags, result);
  if (result.ending == nn::Ending::end_token &&
      result.text.find_first_not_of(" \n") == std::string::npos &&
      reel::ChatTemplate::exists(model.pretrained.info().folder)) {
    fmt::print(stderr, "The model ended at once. It is made for chat, so try: {} chat\n",
               frontend.name);
  }
  report(flags, model, prompt, result);
  require_complete(flags, result);
}

}  // namespace

void define_generate(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<GenerateFlags>();
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  verb.add_option("--prompt", flags->prompt,
                  "The text to continue, or an encoder-decoder's source");
  add_text(verb, "--file", flags->file, "A prompt on each line, after any --prompt; - for stdin");
  add_generation_flags(verb, *flags, "100");
  program::set_action(verb, [flags, &verb, &frontend] {
    if (!flags->file.empty()) return generate_lines(*flags, frontend);
    if (verb.count("--prompt") == 0) throw CLI::RequiredError("--prompt");
    generate_one(*flags, frontend);
  });
}

}  // namespace cli
