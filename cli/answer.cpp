#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct AnswerFlags {
  TextFlags text{};
  std::string passage{};
  bool allow_none = false;
};

program::JsonFields answer_fields(const reel::nn::TextSpan& span, const std::string& context) {
  program::JsonFields fields = SpanFields(context)(span);
  fields.emplace_back("answer", span.text);
  return fields;
}

void run_answer(const AnswerFlags& flags, const Frontend& frontend) {
  const auto model = open_text_model(locate(flags.text.model, frontend), reel::nn::Task::answer);
  reel::nn::AnswerOptions options{.allow_none = flags.allow_none, .input = flags.text.input};
  if (flags.passage.empty()) {
    const reel::train::Questions all =
        reel::train::read_questions(flags.text.file, flags.text.columns);
    const auto spans = reel::nn::answer(model, all.questions, all.contexts, options);
    for (std::size_t i = 0; i < spans.size(); ++i) {
      program::JsonFields fields = answer_fields(spans[i], all.contexts[i]);
      fields.emplace_back("question", all.questions[i]);
      program::print_json(fields);
    }
    return;
  }
  const std::vector<std::string> context{read_small_file(flags.passage)};
  for_each_chunk(flags.text, Columns::texts, [&](const TextChunk& chunk) {
    for (Dim i = 0; i < std::ssize(chunk.texts); ++i) {
      options.input.on_cut = [&](Dim) { chunk.input.on_cut(i); };
      const auto spans = reel::nn::answer(model, {chunk.texts[i]}, context, options);
      chunk.print(i, answer_fields(spans[0], context[0]));
    }
  });
}

}  // namespace

void define_answer(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<AnswerFlags>();
  add_text_model_flags(verb, flags->text, Columns::pairs);
  add_text(
      verb, "--file", flags->text.file,
      "SQuAD's JSON or a table of questions and contexts; with --passage, a question on each line")
      ->required();
  add_text(verb, "--passage", flags->passage, "A text file in which to find all the answers");
  verb.add_flag("--allow-none", flags->allow_none, "Let a model for SQuAD 2 give an empty answer");
  add_json_flag(verb);
  program::set_action(verb, [flags, &frontend] { run_answer(*flags, frontend); });
}

}  // namespace cli
