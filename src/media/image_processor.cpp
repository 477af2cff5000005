#include <algorithm>

#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "media/image_recipe.hpp"
#include "media/preprocessor_config.hpp"
#include "reel/media.hpp"
#include "reel/ops/factories.hpp"

namespace reel {
namespace detail {
namespace {

ImageSize size_after_resizing(const Image& image, const ImageRecipe& recipe) {
  if (!recipe.shortest_edge) return recipe.size.value_or(ImageSize{image.height, image.width});
  const Dim shorter = std::min(image.height, image.width);
  return {*recipe.shortest_edge * image.height / shorter,
          *recipe.shortest_edge * image.width / shorter};
}

/// A centre crop along one axis.
struct CentreCrop {
  CentreCrop(Dim count, Dim wanted)
      : kept{std::max<Dim>(count - wanted, 0) / 2, std::min(count, (count + wanted) / 2)},
        padding(std::max<Dim>(wanted - count + 1, 0) / 2) {}

  PixelRange kept;
  /// The black pixels before those, where the crop is the larger.
  Dim padding;
};

/// `name` stands for the image in a message.
Tensor follow_recipe(const Image& image, const ImageRecipe& recipe, const std::string& name) {
  constexpr Dim most_pixels = media::ImageOptions().max_pixels;
  const ImageSize size = size_after_resizing(image, recipe);
  require(size.height <= most_pixels / size.width,
          "{} would be resized from {} by {} pixels to {} by {}, and the limit is {} in all", name,
          image.width, image.height, size.width, size.height, most_pixels);
  const ImageSize out = recipe.crop.value_or(size);
  const CentreCrop rows(size.height, out.height);
  const CentreCrop columns(size.width, out.width);
  const Image part = resize_part(image, size, recipe.filter, rows.kept, columns.kept);

  std::vector<float> values;
  values.reserve(Image::channels * out.height * out.width);
  for (Dim c = 0; c < Image::channels; ++c) {
    const auto& levels = recipe.levels[c];
    values.insert(values.end(), out.height * out.width, levels[0]);
    for (Dim y = 0; y < part.height; ++y) {
      float* row = &values[(c * out.height + rows.padding + y) * out.width + columns.padding];
      for (Dim x = 0; x < part.width; ++x) row[x] = levels[part.at(y, x)[c]];
    }
  }
  return from_values(values, {Image::channels, out.height, out.width});
}

Image image_of_tensor(const Tensor& pixels) {
  require(pixels.dtype() == DType::u8 && pixels.rank() == 3 && pixels.size(2) == Image::channels &&
              pixels.numel() > 0,
          "pixels must be u8 [height, width, 3] and not empty, but are {} {}", pixels.dtype(),
          pixels.shape());
  const Tensor dense = untracked_contiguous(pixels);
  Image image({pixels.size(0), pixels.size(1)});
  backend(dense).download(view(dense), image.bytes.data());
  return image;
}

}  // namespace
}  // namespace detail

namespace media {

ImageProcessor ImageProcessor::load(const std::string& folder, Where where) {
  const Frame frame("ImageProcessor::load", where);
  ImageProcessor processor;
  processor.recipe_ = std::make_shared<const detail::ImageRecipe>(
      detail::image_recipe_of(detail::read_preprocessor_config(folder)));
  return processor;
}

const detail::ImageRecipe& ImageProcessor::recipe() const {
  detail::require(recipe_ != nullptr, "this processor has been moved from");
  return *recipe_;
}

Tensor ImageProcessor::operator()(const std::string& path, Where where) const {
  const Frame frame("ImageProcessor", where);
  return detail::follow_recipe(detail::decode_image(path, ImageOptions().max_pixels), recipe(),
                               fmt::format("'{}'", path));
}

Tensor ImageProcessor::operator()(const Tensor& pixels, Where where) const {
  const Frame frame("ImageProcessor", where);
  return detail::follow_recipe(detail::image_of_tensor(pixels), recipe(), "the image");
}

}  // namespace media
}  // namespace reel
