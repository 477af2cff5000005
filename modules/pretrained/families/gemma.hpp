#pragma once

#include "pretrained/llama_like.hpp"

namespace reel::nn::detail {

/// What Gemma 2 and Gemma 3 share, without the settings of RoPE. By default all layers slide but
/// the last of each `period`.
Architecture gemma_skeleton(const Settings& config, Dim period);

/// The keys that it reads.
nlohmann::json gemma_config(const LanguageModelOptions& model, Dim length, const char* class_name);

}  // namespace reel::nn::detail
