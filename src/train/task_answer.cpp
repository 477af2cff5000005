// Extractive question answering, scored as SQuAD is.
#include "core/require.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/text/scores.hpp"
#include "train/task.hpp"

namespace reel::detail {
namespace {

TextData read_answered(const std::string& path, const train::TextColumns& columns,
                       std::optional<nn::Problem> /*problem*/) {
  train::Questions all = train::read_questions(path, columns);
  require(!all.answers.empty(), "'{}' has no answers; name their column with --label-column", path);
  TextData data{path, "questions"};
  for (std::size_t i = 0; i < all.questions.size(); ++i) {
    data.rows.push_back({.texts = {std::move(all.questions[i]), std::move(all.contexts[i])},
                         .labels = std::move(all.answers[i])});
    std::erase(data.rows.back().labels, "");
  }
  return data;
}

train::Scores score_answers(const nn::TextModel& model, const TextData& data,
                            const nn::InputOptions& input, std::ostream* /*warnings*/) {
  nn::AnswerOptions options{.input = input};
  std::vector<std::vector<std::string>> truth;
  for (const TextRow& row : data.rows) {
    truth.push_back(row.labels);
    options.allow_none = options.allow_none || row.labels.empty();
  }
  std::vector<std::string> predicted;
  for (nn::TextSpan& span : nn::answer(model, data.texts(0), data.texts(1), options)) {
    predicted.push_back(std::move(span.text));
  }
  const AnswerScores scores = answer_scores(predicted, truth);
  return {{"f1", scores.f1}, {"exact_match", scores.exact_match}};
}

}  // namespace

constinit const TaskRules answer_rules{"answer", read_answered, score_answers};

}  // namespace reel::detail
