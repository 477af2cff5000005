#pragma once

#include "commands.hpp"
#include "common/checkpoints.hpp"
#include "corpus.hpp"
#include "recipe.hpp"

// All of `train` but its loop. The example data_parallel has another loop.
namespace example {

using TrainingLoop = std::function<History(const nn::LanguageModel& model, const Corpus& corpus,
                                           const Recipe& recipe, const TrainFlags& flags)>;

/// The loop for one process.
History train(const nn::LanguageModel& model, const Corpus& corpus, const Recipe& recipe,
              const TrainFlags& flags);

std::vector<Flag> train_flags(TrainFlags& flags);

/// Reads the text, makes a model and runs `loop`. If this process `writes`, it then saves and
/// evaluates the model, and shows a sample.
void train_command(const TrainFlags& flags, const TrainingLoop& loop, bool writes = true);

/// What the checkpoints hold, and what tells this run from others.
Run run_of(const nn::LanguageModel& model, const Optimizers& optimizers, const Corpus& corpus,
           const Recipe& recipe, const TrainFlags& flags);

/// The mean loss of predicting each next character, at `places` [batch, n] of the text.
Tensor loss_at(const nn::LanguageModel& model, const Tensor& text, const Tensor& places,
               const nn::Pass& pass);

}  // namespace example
