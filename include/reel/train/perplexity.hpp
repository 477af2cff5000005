#pragma once

#include <iosfwd>
#include <span>

#include "reel/train/token_examples.hpp"

namespace reel::train {

struct PerplexityOptions {
  /// Where to show the progress, such as &std::cerr.
  std::ostream* progress = nullptr;
};

struct Perplexity {
  /// exp(loss)
  double value = 0;
  /// The mean cross-entropy of a target, in nats.
  double loss = 0;
  /// The number of targets.
  Dim tokens = 0;
};

/// How well the model predicts the examples' targets. Throws if there is no example.
Perplexity perplexity(const nn::LanguageModel& model, std::span<const TokenExample> examples,
                      const PerplexityOptions& options = {}, Where where = {});
Perplexity perplexity(const nn::Transformer& model, std::span<const TokenExample> examples,
                      const PerplexityOptions& options = {}, Where where = {});

}  // namespace reel::train
