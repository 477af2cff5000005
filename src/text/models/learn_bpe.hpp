#pragma once

#include "text/pipeline.hpp"

namespace reel::detail {

struct LearnedBpe {
  /// In the order of their ids.
  std::vector<std::string> tokens;
  std::vector<std::pair<std::string, std::string>> merges;
};

/// See Tokenizer::train.
LearnedBpe learn_bpe(const std::vector<std::string>& texts, const TrainTokenizerOptions& options);

}  // namespace reel::detail
