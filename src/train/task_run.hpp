#pragma once

#include "train/finetune_kinds.hpp"
#include "train/steps.hpp"
#include "train/task.hpp"

// Fine-tuning by epochs: the part that is the same for texts, images and speech.
namespace reel::detail {

/// Of the numbers that a regression is to predict.
struct Spread {
  double mean = 0;
  double deviation = 1;
};

/// A model with its examples.
struct TaskJob {
  nn::Pretrained& pretrained;
  nn::StackOptions stack;
  const char* name;
  TaskDefaults defaults;
  Dim examples = 0;
  /// What was found in the data, for the user to see.
  std::string description{};
  /// What tells these examples from others.
  std::string fingerprint{};
  nn::Head head{};
  Spread spread{};
  /// The mean over these examples. `key` is for the task's own draws.
  std::function<LossParts(std::span<const Dim> rows, const nn::Pass& pass, Key key)> loss{};
  /// On the held-out data. It is empty if there is none.
  std::function<train::Scores()> score{};
};

/// Moves the share `hold_out` of the rows out of `data`, or reads the file `validation`.
std::optional<TextData> held_out_of(TextData& data, const train::FinetuneOptions& options,
                                    const std::function<TextData(const std::string&)>& read);

/// The stored head if it suits the data, and else a new one.
nn::Head head_for(nn::Task task, const TextData& data, const nn::Head& stored);

/// `loss` of each run of up to `size` rows.
inline LossParts in_parts(std::span<const Dim> rows, Dim size,
                          const std::function<Tensor(std::span<const Dim>)>& loss) {
  LossParts parts;
  for (Dim first = 0; first < std::ssize(rows); first += size) {
    const auto part = rows.subspan(first, std::min(size, std::ssize(rows) - first));
    parts.emplace_back([=] { return loss(part); });
  }
  return parts;
}

/// Trains, and saves into `out`.
train::FinetuneResult run_task(const TaskJob& job, const std::string& out,
                               const train::FinetuneOptions& options);

}  // namespace reel::detail
