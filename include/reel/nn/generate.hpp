#pragma once

#include <vector>

#include "reel/key.hpp"
#include "reel/nn/language_model.hpp"

namespace reel::nn {

/// Applied in this order.
struct SamplingOptions {
  /// Divides the logits. 0 is greedy: always the likeliest token.
  double temperature = 1;
  /// Keep only this many of the likeliest tokens. 0 keeps all.
  Dim top_k = 0;
  /// Keep the fewest likeliest tokens whose probabilities reach this sum.
  double top_p = 1;
};

/// One i64 token for each row of logits [..., vocab].
Tensor sample(Key key, const Tensor& logits, const SamplingOptions& options = {}, Where where = {});

struct GenerateOptions {
  /// The most new tokens for each prompt.
  Dim max_tokens = 100;
  SamplingOptions sampling{};
  /// A continuation ends at any of these, which is left out.
  std::vector<Dim> stop_tokens{};
  /// The most tokens that the model sees. A text that outgrows it goes on from its newest half.
  /// The default is the model's max_length, or no limit if it has none.
  Dim context_length = 0;
};

/// The continuation of each prompt, sampled with a key/value cache. Prompts may differ in length
/// and do not affect each other. Throws if one is empty.
std::vector<std::vector<Dim>> generate(Key key, const LanguageModel& model,
                                       const std::vector<std::vector<Dim>>& prompts,
                                       const GenerateOptions& options = {}, Where where = {});

}  // namespace reel::nn
