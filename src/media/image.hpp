#pragma once

#include <cstdint>
#include <vector>

#include "media/media_file.hpp"

namespace reel::detail {

struct ImageSize {
  Dim height = 0;
  Dim width = 0;
};

/// Rows of RGB bytes, with no gaps.
struct Image {
  static constexpr Dim channels = 3;

  /// All black.
  explicit Image(ImageSize size)
      : height(size.height), width(size.width), bytes(height * width * channels) {}

  std::uint8_t* at(Dim y, Dim x = 0) { return bytes.data() + (y * width + x) * channels; }
  const std::uint8_t* at(Dim y, Dim x = 0) const {
    return bytes.data() + (y * width + x) * channels;
  }

  Dim height;
  Dim width;
  std::vector<std::uint8_t> bytes;
};

/// Upright, from a JPEG or PNG.
Image decode_image(const std::string& path, Dim max_pixels);

Image decode_jpeg(const MediaFile& file, Dim max_pixels);
Image decode_png(const MediaFile& file, Dim max_pixels);

/// Throws if the size in a header is past the limit, or if the file has fewer than the
/// `least_bytes` that its format needs for that size.
void require_plausible(const MediaFile& file, ImageSize size, Dim max_pixels, Dim least_bytes);

}  // namespace reel::detail
