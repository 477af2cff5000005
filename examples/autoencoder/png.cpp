#include "png.hpp"

#include <png.h>

#include "common/example.hpp"

namespace example {
namespace {

/// Frames the images, lays them side by side and makes each pixel a square.
Tensor sheet(const Tensor& images) {
  constexpr reel::Dim zoom = 2;
  const Tensor framed = permute(pad(clamp(images, 0, 1), {{1, 1}, {1, 1}}, 0.4), {0, 2, 1, 3});
  const Tensor pixels = reshape(framed, {framed.size(0) * framed.size(1), 1, -1, 1});
  return reshape(expand(pixels, {-1, zoom, -1, zoom}), {pixels.size(0) * zoom, -1});
}

}  // namespace

void write_png(const std::string& path, const Tensor& images) {
  const Tensor levels = cast(sheet(images) * 255 + 0.5, reel::DType::i64);
  const std::vector<reel::Dim> values = levels.to_vector<reel::Dim>();
  const std::vector<png_byte> pixels(values.begin(), values.end());

  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.format = PNG_FORMAT_GRAY;
  image.height = static_cast<png_uint_32>(levels.size(0));
  image.width = static_cast<png_uint_32>(levels.size(1));
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    reel::fail(fmt::format("cannot encode {}: {}", path, static_cast<const char*>(image.message)));
  }
  file.resize(size);
  reel::write_file(path, file);
}

}  // namespace example
