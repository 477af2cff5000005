#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "reel/nn/language_model.hpp"
#include "reel/text/tokenizer.hpp"

// Lists of tokens, and their checks.
namespace reel::nn::detail {

using Tokens = std::vector<Dim>;

inline bool contains(const Tokens& tokens, Dim token) {
  return std::find(tokens.begin(), tokens.end(), token) != tokens.end();
}

/// Throws if a token is outside the vocabulary.
void check_tokens(std::string_view name, const Tokens& tokens, Dim vocab);
/// Throws if one is empty, too.
void check_prompts(const std::vector<Tokens>& prompts, Dim vocab);

/// `encode`, with an error that says which text it is about.
Tokens encoded(const Tokenizer& tokenizer, const char* kind, std::size_t index,
               const std::string& text, const EncodeOptions& options);
void check_stop_strings(const Tokenizer& tokenizer, const std::vector<std::string>& stops);

inline Device device_of(const Module& model) { return model.scope().options().device; }

}  // namespace reel::nn::detail
