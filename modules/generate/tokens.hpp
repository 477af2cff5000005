#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "reel/nn/language_model.hpp"

// Between lists of tokens and a model's inputs.
namespace reel::nn::detail {

using Tokens = std::vector<Dim>;

inline bool contains(const Tokens& tokens, Dim token) {
  return std::find(tokens.begin(), tokens.end(), token) != tokens.end();
}

/// Throws if a token is outside the vocabulary.
void check_tokens(std::string_view name, const Tokens& tokens, Dim vocab);
/// Throws if one is empty, too.
void check_prompts(const std::vector<Tokens>& prompts, Dim vocab);

/// Tokens of a text, the first of which stands at `position`.
struct TextPart {
  std::span<const Dim> tokens;
  Dim position = 0;
};

/// [parts, longest] each. The mask is not defined if no part needs padding.
struct PaddedParts {
  Tensor ids, positions, mask;
};

PaddedParts pad_on_the_left(const std::vector<TextPart>& parts, Device device);

/// Feeds one part to each row of the cache, and returns the logits [parts, vocab] after the last
/// token of each.
Tensor next_logits(const LanguageModel& model, const std::vector<TextPart>& parts, Cache& cache);

inline Device device_of(const Module& model) { return model.scope().options().device; }

/// Cache::reorder for a list on the host.
void reorder(Cache& cache, const std::vector<Dim>& rows, Device device);

}  // namespace reel::nn::detail
