#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "reel/nn/embedding.hpp"
#include "reel/nn/stack.hpp"

// What LanguageModel and Transformer share.
namespace reel::nn::detail {

/// Makes a table of learned positions, or none if `max_length` is 0.
std::optional<Embedding> position_table(const Scope& scope, Dim max_length, Dim dim, Where where);

/// Returns the table's rows for the new tokens `ids`. Throws if they go past its end.
Tensor learned_positions(const Embedding& table, const Tensor& ids, const StackInputs& inputs);

/// Returns `call()`. If that throws, even after its decoder has run, the cache is as it was.
Tensor keeping_cache_on_failure(const StackInputs& inputs, const auto& call) {
  const Cache before = inputs.cache != nullptr ? *inputs.cache : Cache();
  try {
    return call();
  } catch (...) {
    if (inputs.cache != nullptr) *inputs.cache = before;
    throw;
  }
}

/// Initializes by each pattern, passing over those that the options left without a match.
/// A blank module stays blank.
void initialize_present(Module& module, std::initializer_list<std::string_view> patterns,
                        const Initializer& initializer);

}  // namespace reel::nn::detail
