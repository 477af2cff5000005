#include "reel/ops/resampling.hpp"

#include <algorithm>
#include <cmath>

#include "ops/axis_map.hpp"
#include "ops/support.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"

namespace reel {

using namespace detail;

namespace {

/// One axis's sizes. Neighbouring outputs are `step` inputs apart.
struct Resizing {
  Dim in, out;
  double step;
};

bool is_nearest(Interpolation mode) {
  return mode == Interpolation::nearest || mode == Interpolation::nearest_exact;
}

/// The weight of an input at a distance from an output: a triangle, or Keys's cubic convolution.
double filter_weight(double distance, const InterpolateOptions& options) {
  const double d = std::abs(distance);
  if (options.mode == Interpolation::linear) return std::max(1 - d, 0.0);
  const double a = options.antialias ? -0.5 : -0.75;
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

AxisMap nearest_map(const Resizing& axis, Interpolation mode) {
  AxisMap map{axis.out};
  // PyTorch rounds the place in f32, which decides where a cell starts exactly on an element.
  const auto step = static_cast<float>(axis.step);
  const float offset = mode == Interpolation::nearest_exact ? 0.5F : 0;
  for (Dim row = 0; row < axis.out; ++row) {
    const float place = (static_cast<float>(row) + offset) * step;
    map.add(row, std::min(static_cast<Dim>(place), axis.in - 1), 1);
  }
  return map;
}

/// A tap past an end reads the element at that end, or with antialiasing is left out.
AxisMap filter_map(const Resizing& axis, const InterpolateOptions& options) {
  const bool is_aligned = options.align_corners;
  const double step = !is_aligned ? axis.step
                                  : static_cast<double>(axis.out > 1 ? axis.in - 1 : 0) /
                                        static_cast<double>(std::max<Dim>(axis.out - 1, 1));
  const double width = options.antialias ? std::max(step, 1.0) : 1;
  const double reach = (options.mode == Interpolation::linear ? 1 : 2) * width;
  AxisMap map{axis.out};
  for (Dim row = 0; row < axis.out; ++row) {
    const auto index = static_cast<double>(row);
    const double centre = is_aligned ? index * step : (index + 0.5) * step - 0.5;
    const std::size_t first = map.weights.size();
    double total = 0;
    for (auto tap = static_cast<Dim>(std::ceil(centre - reach));
         static_cast<double>(tap) < centre + reach; ++tap) {
      const Dim column = std::clamp<Dim>(tap, 0, axis.in - 1);
      const double weight = filter_weight((static_cast<double>(tap) - centre) / width, options);
      if (weight == 0 || (options.antialias && column != tap)) continue;
      map.add(row, column, weight);
      total += weight;
    }
    for (std::size_t i = first; i < map.weights.size(); ++i) map.weights[i] /= total;
  }
  return map;
}

/// With a factor of 0, the sizes give the steps.
Tensor resized(const Tensor& x, const Shape& size, double factor,
               const InterpolateOptions& options) {
  require_spatial(x, size, "the size");
  const bool picks = is_nearest(options.mode);
  require(picks || options.mode == Interpolation::linear || options.mode == Interpolation::bicubic,
          "unknown mode {}", static_cast<int>(options.mode));
  require(!picks || !(options.align_corners || options.antialias),
          "align_corners and antialias are for the linear and bicubic modes");
  require(!(options.align_corners && options.antialias),
          "align_corners cannot be combined with antialias");
  if (!picks) require_floating(x);
  static_cast<void>(join(x.shape().first(2), size).numel());  // which refuses an overflow

  std::vector<AxisMap> maps;
  for (Dim axis = 0; axis < size.size(); ++axis) {
    const Dim in = x.size(axis + 2);
    const bool follows_factor = factor > 0 && size[axis] != in;
    const Resizing resizing{
        in, size[axis],
        follows_factor ? 1 / factor : static_cast<double>(in) / static_cast<double>(size[axis])};
    maps.push_back(picks ? nearest_map(resizing, options.mode) : filter_map(resizing, options));
  }
  if (is_floating(x.dtype()) && !is_storage_only(x.dtype())) return map_last_axes(x, maps);
  Tensor y = x;
  Dim axis = 2;
  for (const AxisMap& map : maps) {
    y = index_select(y, axis++, to_device(from_values(map.columns), x.device()));
  }
  return y;
}

}  // namespace

Tensor interpolate(const Tensor& x, const Shape& size, const InterpolateOptions& options,
                   Where where) {
  const Frame frame("interpolate", where);
  return resized(x, size, 0, options);
}

Tensor upsample(const Tensor& x, double factor, const InterpolateOptions& options, Where where) {
  const Frame frame("upsample", where);
  require(x.rank() >= 3 && x.rank() <= 5, "input {} must be [batch, channels] and 1 to 3 more axes",
          x.shape());
  Shape size;
  for (const Dim in : x.shape().from(2)) {
    const double out = std::floor(static_cast<double>(in) * factor);
    require(out >= 1 && out < 0x1p31,
            "the factor {} must leave each size of input {} at least 1 and less than 2^31", factor,
            x.shape());
    size.push_back(static_cast<Dim>(out));
  }
  return resized(x, size, factor, options);
}

}  // namespace reel
