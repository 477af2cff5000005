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

Pipeline trained_pipeline(const LearnedBpe& learned, const TrainTokenizerOptions& options);

/// See Tokenizer::load.
Pipeline load_pipeline(const std::string& path);

}  // namespace reel::detail
