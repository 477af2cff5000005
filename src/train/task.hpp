#pragma once

#include <span>

#include "reel/train/evaluate.hpp"

// What fine-tuning and evaluation need to know of a task. Each task is a file, and a row of the
// table in task.cpp.
namespace reel::detail {

struct TextRow {
  Dim line = 0;
  /// A text, and any pair and negative; or a sentence's words.
  std::vector<std::string> texts{};
  /// Its label or labels, its words' tags, or its true answers.
  std::vector<std::string> labels{};
  std::vector<double> numbers{};
};

/// A file's rows, of which there is at least one.
struct TextData {
  std::string path;
  /// What was found in the file, for the user to see.
  std::string description{};
  std::vector<TextRow> rows{};
  nn::Problem problem = nn::Problem::single_label;
  /// The columns that the numbers came from.
  std::vector<std::string> number_names{};

  /// The text at this place in each row. There are none if the rows are shorter.
  std::vector<std::string> texts(std::size_t place) const;
};

/// What a loss needs of a row.
struct TaskExample {
  std::vector<EncodedText> inputs{};
  std::vector<Dim> classes{};
  std::vector<double> numbers{};
  /// How many terms it adds to the loss's mean.
  Dim weight = 1;
  /// For each input, the tokens of a prompt that pooling leaves out. It may be empty.
  std::vector<Dim> unpooled{};

  void add_to(nn::PackedTokens& tokens, std::size_t input) const;
};

/// Some of the examples, with what a step gives its loss.
struct TaskBatch {
  const nn::TextModel& model;
  const std::vector<TaskExample>& examples;
  std::span<const Dim> rows;
  nn::Pass pass;
  /// For the task's own draws.
  Key key;

  /// Each row's first input.
  nn::PackedTokens pack() const;
  Dim weight() const;
  /// The rows' classes, or numbers, end to end.
  Tensor classes() const;
  Tensor numbers() const;
};

struct TaskDefaults {
  Dim epochs = 0;
  Dim batch = 0;
  /// For an encoder of DistilBERT's size.
  double learning_rate = 0;
  Dim least_batch = 8;
};

struct TaskRules {
  const char* name;
  TextData (*read)(const std::string& path, const train::TextColumns& columns,
                   std::optional<nn::Problem> problem);
  /// `input.on_cut` takes a row's index.
  train::Scores (*score)(const nn::TextModel& model, const TextData& data,
                         const nn::InputOptions& input, std::ostream* warnings);

  // The rest is for training.
  /// The labels that a new head needs. Null if the task has none.
  std::vector<std::string> (*labels)(const TextData& data) = nullptr;
  std::vector<TaskExample> (*encode)(const nn::TextModel& model, const TextData& data,
                                     const nn::InputOptions& input) = nullptr;
  /// The mean over a batch.
  Tensor (*loss)(const TaskBatch& batch) = nullptr;
  TaskDefaults defaults{};
  /// Whether a batch's examples are compared with each other, so that it must run whole.
  bool compares_examples = false;
};

extern const TaskRules classify_rules;
extern const TaskRules tag_rules;
extern const TaskRules embed_rules;
extern const TaskRules mask_rules;
extern const TaskRules answer_rules;

const TaskRules& rules_of(nn::Task task);

/// Runs of `rows` with at most `tokens` tokens each, but for a longer example, which is alone.
std::vector<std::span<const Dim>> split_by_tokens(const std::vector<TaskExample>& examples,
                                                  std::span<const Dim> rows, Dim tokens);

/// Calls `work` with `input`, and then warns once of all the rows that were cut.
void reporting_cuts(const TextData& data, nn::InputOptions input, std::ostream* warnings,
                    const std::function<void(const nn::InputOptions&)>& work);

}  // namespace reel::detail
