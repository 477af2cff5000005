#pragma once

#include <optional>

#include "reel/nn/embedding.hpp"
#include "reel/nn/stack.hpp"

// What the models that read or write tokens share.
namespace reel::nn::detail {

/// Makes a table of learned positions, or none if `max_length` is 0.
std::optional<Embedding> position_table(const Scope& scope, Dim max_length, Dim dim, Where where);

/// Returns the rows of `table` for i64 ids [batch, n], or embeddings [batch, n, dim] that were
/// given in their place. `name` is the argument's.
Tensor rows_or_embeddings(const char* name, const Embedding& table, const Tensor& ids);

/// Returns the table's rows for the new tokens `ids`. Throws if they go past its end.
/// The first position has the row `offset`.
Tensor learned_positions(const Embedding& table, const Tensor& ids, const StackInputs& inputs,
                         Dim offset = 0);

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

/// The options of a decoder that attends to an encoder with these.
inline StackOptions decoder_options(StackOptions stack, Dim depth) {
  stack.cross_attend = true;
  stack.depth = depth;
  return stack;
}

}  // namespace reel::nn::detail
