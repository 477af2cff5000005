#pragma once

#include <array>
#include <string>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel {

struct Bleu {
  /// From 0 to 100.
  double score = 0;
  /// Of 1-grams to 4-grams, in percent.
  std::array<double, 4> precisions{};
  double brevity_penalty = 0;
  /// In words.
  Dim hypothesis_length = 0;
  Dim reference_length = 0;
};

/// BLEU-4 of a corpus with one reference for each hypothesis, as sacreBLEU gives it with
/// `tokenize=none`: words are split at white space, case counts, and an order of n-grams without
/// a match is smoothed. Throws if the lists are empty or differ in length.
Bleu corpus_bleu(const std::vector<std::string>& hypotheses,
                 const std::vector<std::string>& references, Where where = {});

}  // namespace reel
