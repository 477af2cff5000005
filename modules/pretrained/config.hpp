#pragma once

#include "io/settings.hpp"
#include "reel/nn/generate.hpp"

// What config.json and generation_config.json mean. An absent key has transformers' default.
namespace reel::nn::detail {

using reel::detail::Settings;

/// Mistral and Qwen name their tensors as Llama does.
enum class Family { gpt2, llama };

struct Architecture {
  Family family = Family::llama;
  /// With the sizes of heads and of the feed-forward filled in.
  LanguageModelOptions options{};
  Dim context_length = 0;
};

Architecture architecture_of(const Settings& config);

/// All but the stop tokens and the context length.
GenerateOptions generate_options_of(const Settings& generation);

}  // namespace reel::nn::detail
