#pragma once

#include "corpus.hpp"

namespace example {

struct TrainFlags {
  std::string source{};
  std::string target{};
  std::string validation_source{};
  std::string validation_target{};
  std::string preset{};
  Dim epochs = 0;
  RunFlags run{.out = "runs/translate"};
};

struct RunCommandFlags {
  std::string model{};
  Dim beam = 0;
  double alpha = -1;
  std::string attention{};
  /// With 0, the first.
  Dim attention_line = 0;
};

struct Quality {
  double bleu = 0;
  /// The share of translations that equal their target.
  double accuracy = 0;
};

/// Translates the first `most` sentences of a corpus, and prints their scores and a sample.
Quality show_quality(const Translator& translator, Corpus corpus, Dim most);

void train_command(const Recipe& recipe, const TrainFlags& flags);
void run_command(const RunCommandFlags& flags);
void score_command(const std::string& reference);

}  // namespace example
