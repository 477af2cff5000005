#pragma once

#include "pretrained/family.hpp"
#include "reel/nn/generate.hpp"

// What generation_config.json means. An absent key has transformers' default.
namespace reel::nn::detail {

std::vector<Dim> end_tokens_of(const Settings& generation);

/// Reads all but the way of choosing tokens, the end tokens and the context length. An older model
/// has these settings in config.json.
GenerateOptions greedy_options_of(const Settings& generation);

SamplingOptions sampling_options_of(const Settings& generation);
/// There are none with one beam.
std::optional<BeamOptions> beam_options_of(const Settings& generation);

}  // namespace reel::nn::detail
