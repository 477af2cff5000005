#pragma once

#include <optional>
#include <span>

#include "reel/nn/generate.hpp"
#include "reel/token_draw.hpp"

// From a step's logits to its tokens, with one read by the host for all rows.
namespace reel::nn::detail {

/// What is wanted of one row.
struct Chooser {
  /// With none, the row is a beam's: its processors see log-probabilities, and those are ranked.
  std::optional<TokenDraw> draw{};
  /// Whether the token's log-probability is wanted, and how many of the likeliest tokens.
  std::optional<Dim> ranked{};
  std::span<const LogitsProcessor> processors{};
  TextSoFar text{};
};

struct Choice : StepScores {
  /// Why the row gave no token. It is empty if it did.
  std::string fault{};
};

/// `logits` is [vocab].
Tensor run_processors(Tensor logits, std::span<const LogitsProcessor> chain, const TextSoFar& text);

/// `logits` is [choosers, vocab].
std::vector<Choice> choose(const Tensor& logits, const std::vector<Chooser>& choosers);

}  // namespace reel::nn::detail
