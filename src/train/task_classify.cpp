// Sequence classification: one label, several, or numbers.
#include <algorithm>
#include <set>

#include "core/require.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/losses.hpp"
#include "reel/ops/views.hpp"
#include "reel/text/scores.hpp"
#include "tasks/inputs.hpp"
#include "train/labels.hpp"

namespace reel::detail {
namespace {

constexpr double class_label_smoothing = 0.1;

TextData read_classified(const std::string& path, const train::TextColumns& columns,
                         std::optional<nn::Problem> problem) {
  TextData data = labelled_rows(read_text_table(path, columns, Needs::label), problem);
  if (data.problem == nn::Problem::multi_label) data.description += ", with several labels a row";
  if (data.problem == nn::Problem::regression) data.description += ", as numbers";
  return data;
}

std::vector<std::string> classes_of(const TextData& data) {
  if (!data.number_names.empty()) return data.number_names;
  std::vector<std::string> labels = distinct_labels(data);
  require(labels.size() >= 2, "'{}' has {} label, and a classifier needs two or more", data.path,
          labels.empty() ? "no" : "only one");
  return labels;
}

std::vector<TaskExample> encode_classified(const nn::TextModel& model, const TextData& data,
                                           const nn::InputOptions& input) {
  const InputEncoder inputs(model, input);
  const std::map<std::string, Dim> places = label_places(model.head());
  std::vector<TaskExample> examples;
  for (const TextRow& row : data.rows) {
    const std::string* pair = row.texts.size() > 1 ? &row.texts[1] : nullptr;
    TaskExample example{{inputs.encode(std::ssize(examples), row.texts[0], pair)}, {}, row.numbers};
    for (const std::string& label : row.labels) example.classes.push_back(places.at(label));
    examples.push_back(std::move(example));
  }
  return examples;
}

Tensor classification_loss(const TaskBatch& batch) {
  const Tensor logits = batch.model.network()(batch.pack(), batch.pass);
  const nn::Problem problem = batch.model.head().problem;
  if (problem == nn::Problem::single_label) {
    return cross_entropy(logits, batch.classes(), {.label_smoothing = class_label_smoothing});
  }
  if (problem == nn::Problem::regression) {
    return mse_loss(logits, reshape(batch.numbers(), logits.shape()));
  }
  std::vector<bool> chosen(logits.numel());
  for (Dim i = 0; i < std::ssize(batch.rows); ++i) {
    for (const Dim place : batch.examples[batch.rows[i]].classes) {
      chosen[i * logits.size(1) + place] = true;
    }
  }
  const Tensor targets = cast(from_values(chosen, logits.shape()), logits.dtype());
  return binary_cross_entropy(logits, to_device(targets, logits.device()));
}

train::Scores score_numbers(const std::vector<nn::Classification>& results, const TextData& data) {
  const std::size_t outputs = results[0].scores.size();
  require(data.number_names.size() == outputs, "the model gives {} numbers, and '{}' has {}",
          outputs, data.path, data.number_names.size());
  train::Scores scores;
  for (std::size_t output = 0; output < outputs; ++output) {
    std::vector<double> predicted;
    std::vector<double> truth;
    for (std::size_t i = 0; i < results.size(); ++i) {
      predicted.push_back(results[i].scores[output]);
      truth.push_back(data.rows[i].numbers[output]);
      const double error = predicted.back() - truth.back();
      scores["mse"] += error * error / static_cast<double>(results.size() * outputs);
    }
    scores["spearman"] += spearman(predicted, truth) / static_cast<double>(outputs);
  }
  return scores;
}

/// Accuracy asks for a row's whole set of labels, and F1 counts each label of each row.
train::Scores score_sets(const std::vector<nn::Classification>& results,
                         const std::vector<std::vector<std::string>>& truth) {
  double right = 0;
  double hits = 0;
  double labels = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const std::set predicted(results[i].labels.begin(), results[i].labels.end());
    const std::set wanted(truth[i].begin(), truth[i].end());
    right += predicted == wanted ? 1 : 0;
    for (const std::string& label : predicted) hits += wanted.contains(label) ? 1 : 0;
    labels += static_cast<double>(predicted.size() + wanted.size());
  }
  return {{"accuracy", right / static_cast<double>(truth.size())},
          {"f1", labels == 0 ? 0 : 2 * hits / labels}};
}

train::Scores score_classified(const nn::TextModel& model, const TextData& data,
                               const nn::InputOptions& input, std::ostream* warnings) {
  const auto labels = labels_as_in(model.head(), data, warnings);
  nn::InputOptions paired = input;
  paired.pairs = data.texts(1);
  const std::vector<nn::Classification> results = nn::classify(model, data.texts(0), paired);
  if (data.problem == nn::Problem::regression) return score_numbers(results, data);
  if (data.problem == nn::Problem::multi_label) return score_sets(results, labels);
  std::vector<std::string> predicted;
  std::vector<std::string> truth;
  for (std::size_t i = 0; i < results.size(); ++i) {
    predicted.push_back(results[i].label);
    truth.push_back(labels[i][0]);
  }
  return {{"accuracy", accuracy(predicted, truth)}, {"f1", macro_f1(predicted, truth).f1}};
}

}  // namespace

constinit const TaskRules classify_rules{
    .name = "classify",
    .read = read_classified,
    .score = score_classified,
    .labels = classes_of,
    .encode = encode_classified,
    .loss = classification_loss,
    .defaults = {.epochs = 4, .batch = 32, .learning_rate = 1e-4}};

}  // namespace reel::detail
