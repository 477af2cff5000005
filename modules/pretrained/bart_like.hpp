#pragma once

#include "pretrained/family.hpp"

// What BART and Whisper share.
namespace reel::nn::detail {

/// The encoder's options. Throws unless the decoder has the same widths.
StackOptions bart_stack(const Settings& config, double usual_dropout);

/// Adds the layers of the `side`, which is "encoder" or "decoder".
void add_bart_layers(std::vector<StoredModule>& modules, const std::string& side, Dim depth);

}  // namespace reel::nn::detail
