#pragma once

#include "pretrained/family.hpp"

// What the families of image encoders share.
namespace reel::nn::detail {

/// All but the feed-forward's width.
ImageEncoderOptions vit_options(const Settings& config);

/// `layer` has the modules of one layer but for its attention's. They are named without the
/// `backbone`.
Architecture vit_architecture(const ImageEncoderOptions& options, const std::string& backbone,
                              std::vector<StoredModule> layer);

}  // namespace reel::nn::detail
