#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>

#include "reel/modes.hpp"
#include "reel/nn/text_model.hpp"
#include "reel/train/datasets.hpp"

// Fine-tuning and scoring an encoder on a file. What the file holds depends on the task:
//
//   classify  a table of texts or pairs, each with a label, several labels or numbers
//   tag       what `read_tagged` takes
//   embed     a table of pairs, perhaps with a score or a negative; or of texts with labels
//   mask      a text on each line, or a table of texts
//   answer    what `read_questions` takes; this task is only scored
namespace reel::train {

/// By name, such as "accuracy", "f1" or "spearman".
using Scores = std::map<std::string, double>;

struct EvaluateOptions {
  TextColumns columns{};
  /// It may have no pairs, as the file gives those.
  nn::InputOptions input{};
  /// Such as &std::cerr. It is told of texts that were cut and labels that the model lacks.
  std::ostream* warnings = nullptr;
};

struct Evaluation {
  Dim examples = 0;
  Scores scores{};
};

/// Scores a model at the task of its head. A label that it lacks counts as a wrong answer.
Evaluation evaluate(const nn::TextModel& model, const std::string& data,
                    const EvaluateOptions& options = {}, Where where = {});

/// For each number, 0 stands for a default that follows from the task, the data and the model.
struct FinetuneTaskOptions {
  std::string data{};
  TextColumns columns{};
  /// For `classify`. By default the labels decide.
  std::optional<nn::Problem> problem{};
  /// A file that is scored after each epoch.
  std::string validation{};
  /// The share of the data to score in its place, and not to train on.
  double hold_out = 0;
  /// The most tokens in a text.
  Dim max_length = 0;

  /// How the model is opened, but for its head. Its seed also gives the order and the dropout.
  nn::PretrainedOptions model{};
  /// As in FinetuneOptions. The head is trained whole.
  std::optional<nn::LoraOptions> lora{};

  Dim epochs = 0;
  /// The run's length in steps, in place of `epochs`.
  Dim steps = 0;
  /// The examples in a step.
  Dim batch = 0;
  /// AdamW's peak rate. It warms up over a tenth of the steps, and falls in a straight line to 0.
  double learning_rate = 0;
  Precision precision = Precision::full;

  // As in FinetuneOptions.
  Dim checkpoint_every = 100;
  bool resume = true;
  bool stop_on_signals = false;
  std::ostream* progress = nullptr;
  std::ostream* warnings = nullptr;
};

struct FinetuneTaskResult {
  // As in FinetuneResult.
  Dim parameters = 0;
  Dim steps = 0;
  double seconds = 0;
  double last_loss = 0;
  /// After training. Empty without validation data.
  Scores validation{};
};

/// As the other `finetune`, for the encoder that TextModel::load finds at `model`. Its head is kept
/// if it is for this task and has all the data's labels. Otherwise it gets a new one.
FinetuneTaskResult finetune_task(nn::Task task, const std::string& model, const std::string& out,
                                 const FinetuneTaskOptions& options, Where where = {});

}  // namespace reel::train
