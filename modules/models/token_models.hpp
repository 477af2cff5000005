#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "reel/nn/embedding.hpp"
#include "reel/nn/stack.hpp"

// What LanguageModel and Transformer share.
namespace reel::nn::detail {

/// A table of learned positions, or none if `max_length` is 0.
std::optional<Embedding> position_table(const Scope& scope, Dim max_length, Dim dim, Where where);

/// The table's rows for the new tokens `ids`. Throws if they go past its end.
Tensor learned_positions(const Embedding& table, const Tensor& ids, const StackInputs& inputs);

/// Module::initialize for each pattern, passing over those that the options left without a match.
/// A blank module stays blank.
void initialize_present(Module& module, std::initializer_list<std::string_view> patterns,
                        const Initializer& initializer);

}  // namespace reel::nn::detail
