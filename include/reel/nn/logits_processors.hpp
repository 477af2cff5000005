#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "reel/tensor.hpp"

namespace reel::nn {

/// The text whose next token is being chosen. The spans last for the call.
struct TextSoFar {
  /// The prompt, and then the continuation.
  std::span<const Dim> tokens{};
  Dim prompt_length = 0;
  /// The request's.
  Dim max_tokens = 0;
  std::span<const Dim> end_tokens{};

  std::span<const Dim> continuation() const { return tokens.subspan(prompt_length); }
};

/// Returns new logits [vocab], in which minus infinity forbids a token. It must follow from its
/// arguments alone, as it is also called for beams and for guessed tokens that are then dropped.
using LogitsProcessor = std::function<Tensor(const Tensor& logits, const TextSoFar& text)>;

namespace processors {

// These four are as in SamplingOptions, for a chain that wants them in another order.
LogitsProcessor temperature(double temperature, Where where = {});
LogitsProcessor top_k(Dim count, Where where = {});
LogitsProcessor top_p(double sum, Where where = {});
LogitsProcessor min_p(double share, Where where = {});

/// As GenerateOptions::repetition_penalty.
LogitsProcessor repetition_penalty(double penalty, Where where = {});
/// Subtracts `presence` once from each token of the continuation, and `frequency` for each time.
LogitsProcessor occurrence_penalty(double presence, double frequency, Where where = {});
/// No run of so many tokens comes twice, the prompt included.
LogitsProcessor no_repeated_ngrams(Dim length, Where where = {});

/// Adds to the logit of each given token.
LogitsProcessor bias(const std::vector<std::pair<Dim, double>>& amounts, Where where = {});
/// The last token of each phrase is forbidden after the others. A single token always is.
LogitsProcessor banned(std::vector<std::vector<Dim>> phrases, Where where = {});
/// The continuation does not start with any of these.
LogitsProcessor banned_first(std::vector<Dim> tokens);
/// The continuation starts with these.
LogitsProcessor forced_start(std::vector<Dim> tokens);
/// The last token that max_tokens allows is one of these.
LogitsProcessor forced_end(std::vector<Dim> tokens);
/// The end tokens are forbidden until the continuation has so many tokens, and the whole text
/// `length`.
LogitsProcessor min_tokens(Dim count, Dim length = 0);

}  // namespace processors
}  // namespace reel::nn
