// Token classification. A word's first token is taught its tag, and the others count for nothing.
#include "core/require.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/ops/losses.hpp"
#include "reel/text/scores.hpp"
#include "tasks/inputs.hpp"
#include "train/labels.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {
namespace {

constexpr Dim untagged = -100;

TextData read_sentences(const std::string& path, const train::TextColumns& columns,
                        std::optional<nn::Problem> /*problem*/) {
  TextData data{path};
  for (train::TaggedSentence& sentence : train::read_tagged(path, columns)) {
    data.rows.push_back({sentence.line, std::move(sentence.words), std::move(sentence.tags)});
  }
  data.description = "words tagged " + listed(distinct_labels(data));
  return data;
}

std::vector<std::string> tags_of(const TextData& data) {
  std::vector<std::string> tags = distinct_labels(data);
  require(tags.size() >= 2, "'{}' has only one tag, and a tagger needs two or more", data.path);
  return tags;
}

/// Each window of a long sentence is an example, so every word is taught once.
std::vector<TaskExample> encode_sentences(const nn::TextModel& model, const TextData& data,
                                          const nn::InputOptions& input) {
  const InputEncoder inputs(model, input);
  const std::map<std::string, Dim> places = label_places(model.head());
  std::vector<TaskExample> examples;
  for (const TextRow& row : data.rows) {
    Dim last_word = -1;
    for (const EncodedText& window : inputs.windows(row.texts, 0)) {
      TaskExample example{.inputs = {{window.ids, window.types}}, .weight = 0};
      for (const TokenOrigin& origin : window.origins) {
        const bool is_first = origin.word > last_word;
        example.classes.push_back(is_first ? places.at(row.labels[origin.word]) : untagged);
        if (!is_first) continue;
        last_word = origin.word;
        example.weight += 1;
      }
      if (example.weight > 0) examples.push_back(std::move(example));
    }
  }
  return examples;
}

Tensor tagging_loss(const TaskBatch& batch) {
  return cross_entropy(batch.model.network()(batch.pack(), batch.pass), batch.classes(),
                       {.ignore_index = untagged});
}

train::Scores score_sentences(const nn::TextModel& model, const TextData& data,
                              const nn::InputOptions& input, std::ostream* warnings) {
  const auto truth = labels_as_in(model.head(), data, warnings);
  std::vector<std::vector<std::string>> sentences;
  sentences.reserve(data.rows.size());
  for (const TextRow& row : data.rows) sentences.push_back(row.texts);
  const auto predicted = nn::tag_words(model, sentences, input);
  const auto joined = [](const std::vector<std::vector<std::string>>& lists) {
    std::vector<std::string> all;
    for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
    return all;
  };
  const F1 entities = entity_f1(predicted, truth);
  return {{"f1", entities.f1},
          {"precision", entities.precision},
          {"recall", entities.recall},
          {"accuracy", accuracy(joined(predicted), joined(truth))}};
}

}  // namespace

constinit const TaskRules tag_rules{.name = "tag",
                                    .read = read_sentences,
                                    .score = score_sentences,
                                    .labels = tags_of,
                                    .encode = encode_sentences,
                                    .loss = tagging_loss,
                                    .defaults = {.epochs = 3, .batch = 16, .learning_rate = 1e-4}};

}  // namespace reel::detail
