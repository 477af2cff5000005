#include "media/orientation.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

namespace reel::detail {
namespace {

/// EXIF is a TIFF file: a byte order, the offset of a directory, and there entries of 12 bytes.
std::optional<std::uint64_t> exif_orientation(std::string_view tiff) {
  constexpr std::string_view label("Exif\0\0", 6);
  constexpr std::uint64_t orientation_tag = 0x112;
  constexpr std::uint64_t long_type = 4;
  while (tiff.starts_with(label)) tiff.remove_prefix(label.size());
  if (!tiff.starts_with("II") && !tiff.starts_with("MM")) return std::nullopt;
  const auto number = [&](std::size_t offset, std::size_t count) {
    return number_at(tiff, offset, count, tiff[0] == 'I' ? ByteOrder::little : ByteOrder::big);
  };
  const std::size_t directory = number(4, 4);
  const std::size_t end = std::min(directory + 2 + 12 * number(directory, 2), tiff.size());
  for (std::size_t entry = directory + 2; entry + 12 <= end; entry += 12) {
    if (number(entry, 2) != orientation_tag) continue;
    return number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
  }
  return std::nullopt;
}

/// It is an attribute or an element.
std::uint64_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view opening : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const std::size_t place = xmp.find(opening);
    if (place == std::string_view::npos) continue;
    return number_at(xmp, place + opening.size(), 1, ByteOrder::big) - '0';
  }
  return 1;
}

}  // namespace

Image upright(Image image, const ImageMetadata& metadata) {
  const std::uint64_t code =
      exif_orientation(metadata.exif).value_or(xmp_orientation(metadata.xmp));
  if (code < 2 || code > 8) return image;
  // The stored image is mirrored along none, one or both of its axes, and then may be transposed.
  const bool mirrors_columns = code == 2 || code == 3 || code == 7 || code == 8;
  const bool mirrors_rows = code == 3 || code == 4 || code == 6 || code == 7;
  const bool transposes = code >= 5;

  Image turned(transposes ? ImageSize{image.width, image.height}
                          : ImageSize{image.height, image.width});
  // Bands of columns keep a transposition's writes in the cache.
  const Dim band = transposes ? 64 : image.width;
  for (Dim left = 0; left < image.width; left += band) {
    const Dim right = std::min(left + band, image.width);
    for (Dim y = 0; y < image.height; ++y) {
      const Dim row = mirrors_rows ? image.height - 1 - y : y;
      for (Dim x = left; x < right; ++x) {
        const Dim column = mirrors_columns ? image.width - 1 - x : x;
        std::memcpy(transposes ? turned.at(column, row) : turned.at(row, column), image.at(y, x),
                    Image::channels);
      }
    }
  }
  return turned;
}

}  // namespace reel::detail
