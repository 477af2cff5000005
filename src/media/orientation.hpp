#pragma once

#include <string>

#include "media/image.hpp"

namespace reel::detail {

/// What a file says of its image, in the two forms that can hold an orientation.
struct ImageMetadata {
  std::string exif;
  std::string xmp;
};

/// The image as it is meant to be seen. EXIF comes before XMP, and what is malformed is ignored.
Image upright(Image image, const ImageMetadata& metadata);

}  // namespace reel::detail
