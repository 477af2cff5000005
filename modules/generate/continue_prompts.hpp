#pragma once

#include <optional>

#include "generate/tokens.hpp"
#include "reel/nn/generate.hpp"

namespace reel::nn::detail {

/// What follows the continuations as they grow. Both are optional.
struct Listener {
  /// May end the continuation.
  std::function<std::optional<Ending>(Dim prompt, Dim token)> on_token{};
  std::function<void(Dim prompt, Continuation&)> on_end{};
};

/// The loop behind both kinds of `generate`.
std::vector<Continuation> continue_prompts(Key key, const LanguageModel& model,
                                           const std::vector<Tokens>& prompts,
                                           const GenerateOptions& options,
                                           const Listener& listener);

}  // namespace reel::nn::detail
