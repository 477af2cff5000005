#pragma once

#include "media/image.hpp"

namespace reel::detail {

/// With the numbers that Pillow, and so a config's "resample", gives them.
enum class ResizeFilter { nearest, lanczos, bilinear, bicubic, box, hamming };

/// Positions along one axis, from `first` up to `end`.
struct PixelRange {
  Dim first = 0;
  Dim end = 0;

  Dim count() const { return end - first; }
};

/// Those `rows` and `columns` of the image resized to `size`, with the bytes that Pillow gives.
/// The rest is not computed.
Image resize_part(const Image& image, ImageSize size, ResizeFilter filter, PixelRange rows,
                  PixelRange columns);

}  // namespace reel::detail
