#include "media/image_recipe.hpp"

#include <algorithm>
#include <cmath>

#include "core/require.hpp"
#include "io/folders.hpp"
#include "io/json.hpp"
#include "media/preprocessor_config.hpp"

namespace reel::detail {
namespace {

constexpr Dim longest_wanted_side = 8192;
constexpr Dim default_side = 224;

using PerChannel = std::array<double, Image::channels>;

/// A class of transformers' image processors, and its defaults for what a config leaves out.
struct ProcessorClass {
  std::string_view name;
  /// The model that takes this class where the config names none.
  std::string_view model_type;
  /// Whether a size of one number is a square's, and not the shorter side's.
  bool is_square;
  bool crops;
  ResizeFilter filter;
  PerChannel mean;
  PerChannel deviation;
};

constexpr auto processor_classes = std::to_array<ProcessorClass>({
    {.name = "ViT",
     .model_type = "vit",
     .is_square = true,
     .crops = false,
     .filter = ResizeFilter::bilinear,
     .mean = {0.5, 0.5, 0.5},
     .deviation = {0.5, 0.5, 0.5}},
    {.name = "Bit",
     .model_type = "dinov2",
     .is_square = false,
     .crops = true,
     .filter = ResizeFilter::bicubic,
     .mean = {0.48145466, 0.4578275, 0.40821073},
     .deviation = {0.26862954, 0.26130258, 0.27577711}},
});

const ProcessorClass& class_of_model(const Settings& config) {
  const std::string path = std::filesystem::path(config.path()).replace_filename("config.json");
  if (!has_file(path)) return processor_classes.front();
  const Settings model = Settings::of(read_python_json(path), path);
  for (const ProcessorClass& row : processor_classes) {
    if (model.text("model_type") == row.model_type) return row;
  }
  model.reject("model_type",
               "for which preprocessor_config.json must name its image_processor_type");
}

const ProcessorClass& class_of(const Settings& config) {
  const char* key =
      config.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  if (!config.has(key)) return class_of_model(config);
  for (const ProcessorClass& row : processor_classes) {
    for (const char* ending :
         {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}) {
      if (config.text(key) == std::string(row.name) + ending) return row;
    }
  }
  config.unsupported(key, "ViTImageProcessor and BitImageProcessor for images");
}

Dim side_of(const Settings& config, const std::string& key) {
  return size_within(config, key, default_side, 1, longest_wanted_side);
}

/// From one number, a list of two, or an object with a height and a width.
ImageSize height_and_width(const Settings& config, const std::string& key) {
  const Json& value = config.at(key);
  if (value.is_array()) {
    const auto is_side = [](const Json& side) {
      return side.is_number_integer() && side >= 1 && side <= longest_wanted_side;
    };
    config.expect(
        value.size() == 2 && std::all_of(value.begin(), value.end(), is_side), key,
        fmt::format("which is not a height and a width of up to {}", longest_wanted_side));
    return {value[0].get<Dim>(), value[1].get<Dim>()};
  }
  if (!value.is_object()) return {side_of(config, key), side_of(config, key)};
  const Settings sides = config.object(key);
  expect_only(sides, {"height", "width"});
  sides.require_keys({"height", "width"});
  return {side_of(sides, "height"), side_of(sides, "width")};
}

void read_size(const Settings& config, const ProcessorClass& defaults, ImageRecipe& recipe) {
  const Json& size = config.at("size");
  const bool is_square =
      size.is_null() ? defaults.is_square : config.flag("default_to_square", defaults.is_square);
  if (size.is_object() && config.object("size").has("shortest_edge")) {
    expect_only(config.object("size"), {"shortest_edge"});
    recipe.shortest_edge = side_of(config.object("size"), "shortest_edge");
  } else if (size.is_structured() || is_square) {
    recipe.size = height_and_width(config, "size");
  } else {
    recipe.shortest_edge = side_of(config, "size");
  }
  const Dim filter = config.size("resample", static_cast<Dim>(defaults.filter), 0);
  if (filter > static_cast<Dim>(ResizeFilter::hamming)) {
    config.unsupported("resample", "nearest, Lanczos, bilinear, bicubic, box and Hamming: 0 to 5");
  }
  recipe.filter = static_cast<ResizeFilter>(filter);
}

PerChannel per_channel(const Settings& config, const std::string& key, PerChannel values) {
  if (!config.has(key)) return values;
  const Json& given = config.at(key);
  for (std::size_t c = 0; c < values.size(); ++c) {
    const Json& value = given.is_array() && given.size() == values.size() ? given[c] : given;
    config.expect(value.is_number(), key, "which is neither a number nor a list of three");
    values[c] = value.get<double>();
  }
  return values;
}

void read_levels(const Settings& config, const ProcessorClass& defaults, ImageRecipe& recipe) {
  const double factor =
      config.flag("do_rescale", true) ? config.number("rescale_factor", 1.0 / 255) : 1;
  PerChannel mean{0, 0, 0};
  PerChannel deviation{1, 1, 1};
  if (config.flag("do_normalize", true)) {
    mean = per_channel(config, "image_mean", defaults.mean);
    deviation = per_channel(config, "image_std", defaults.deviation);
  }
  for (std::size_t c = 0; c < mean.size(); ++c) {
    for (std::size_t byte = 0; byte < recipe.levels[c].size(); ++byte) {
      // Each step rounds to f32, as it does in transformers.
      const float level = (static_cast<float>(byte * factor) - static_cast<float>(mean[c])) /
                          static_cast<float>(deviation[c]);
      require(std::isfinite(level),
              "'{}' has a rescale_factor, image_mean and image_std that give no finite values",
              config.path());
      recipe.levels[c][byte] = level;
    }
  }
}

}  // namespace

ImageRecipe image_recipe_of(const Settings& config) {
  const ProcessorClass& defaults = class_of(config);
  expect_only(config, {"crop_size", "data_format", "default_to_square", "do_center_crop",
                       "do_convert_rgb", "do_normalize", "do_rescale", "do_resize", "image_mean",
                       "image_processor_type", "image_std", "resample", "rescale_factor", "size"});
  config.expect_supported(config.text("data_format", "channels_first") == "channels_first",
                          "data_format");
  ImageRecipe recipe;
  if (config.flag("do_resize", true)) read_size(config, defaults, recipe);
  if (config.flag("do_center_crop", defaults.crops)) {
    if (!defaults.crops) config.require_keys({"crop_size"});
    recipe.crop = height_and_width(config, "crop_size");
  }
  read_levels(config, defaults, recipe);
  return recipe;
}

}  // namespace reel::detail
