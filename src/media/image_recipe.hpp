#pragma once

#include <array>
#include <optional>

#include "io/settings.hpp"
#include "media/resize.hpp"

namespace reel::detail {

/// What a preprocessor_config.json asks to have done to an image, in this order.
struct ImageRecipe {
  /// Resize to this.
  std::optional<ImageSize> size;
  /// Or keep the proportions, and give the shorter side this length.
  std::optional<Dim> shortest_edge;
  ResizeFilter filter = ResizeFilter::bilinear;
  std::optional<ImageSize> crop;
  /// For each channel, what each byte is once it is rescaled and normalised.
  std::array<std::array<float, 256>, Image::channels> levels{};
};

ImageRecipe image_recipe_of(const Settings& config);

}  // namespace reel::detail
