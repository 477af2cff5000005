#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

void run_classify(const TextFlags& flags, const Frontend& frontend) {
  using reel::nn::Problem;
  const auto model = open_text_model(locate(flags.model, frontend), reel::nn::Task::classify);
  const reel::nn::Head& head = model.head();
  for_each_chunk(flags, true, [&](const TextChunk& chunk) {
    Dim index = 0;
    for (const auto& result : reel::nn::classify(model, chunk.texts, chunk.input)) {
      program::JsonFields fields{{"label", result.label}, {"score", result.score}};
      if (head.problem == Problem::multi_label) fields.emplace_back("labels", result.labels);
      if (head.problem != Problem::single_label && head.labels.size() > 1) {
        program::JsonObject scores;
        for (std::size_t i = 0; i < head.labels.size(); ++i) {
          scores.fields.emplace_back(head.labels[i], result.scores[i]);
        }
        fields.emplace_back("scores", scores);
      }
      chunk.print(index++, fields);
    }
  });
}

}  // namespace

void define_classify(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<TextFlags>();
  add_lines_flags(verb, *flags);
  program::set_action(verb, [flags, &frontend] { run_classify(*flags, frontend); });
}

}  // namespace cli
