#include "media/image.hpp"

#include "core/require.hpp"
#include "reel/media.hpp"
#include "reel/ops/factories.hpp"

namespace reel {
namespace detail {

void require_plausible(const MediaFile& file, ImageSize size, Dim max_pixels, Dim least_bytes) {
  if (size.height * size.width > max_pixels) {
    file.reject(fmt::format("it is {} by {} pixels, and the limit is {} in all", size.width,
                            size.height, max_pixels));
  }
  if (file.size() < least_bytes) {
    file.reject(fmt::format("it is truncated, as {} bytes cannot hold {} by {} pixels", file.size(),
                            size.width, size.height));
  }
}

Image decode_image(const std::string& path, Dim max_pixels) {
  const MediaFile file(path);
  if (file.format() == MediaFormat::jpeg) return decode_jpeg(file, max_pixels);
  if (file.format() == MediaFormat::png) return decode_png(file, max_pixels);
  file.reject_format("images in JPEG and PNG");
}

}  // namespace detail

Tensor media::read_image(const std::string& path, const ImageOptions& options, Where where) {
  const Frame frame("read_image", where);
  detail::require(options.max_pixels > 0, "max_pixels must be positive, but is {}",
                  options.max_pixels);
  const detail::Image image = detail::decode_image(path, options.max_pixels);
  return detail::copy_from_host(image.bytes.data(), std::ssize(image.bytes), DType::u8,
                                {image.height, image.width, detail::Image::channels}, where);
}

}  // namespace reel
