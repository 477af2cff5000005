// Separable resampling with antialiasing: a new pixel is a weighted mean of the old ones under a
// kernel, which is stretched by the factor of any shrinking. Each axis is a pass of its own.
#include "media/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace reel::detail {
namespace {

/// Weights are fixed-point numbers. Of an int32's other bits, eight are the pixel's, one is for
/// overshoot and one is the sign.
constexpr int weight_bits = 22;
constexpr std::int32_t whole_weight = 1 << weight_bits;

double sinc(double x) {
  const double angle = x * std::numbers::pi;
  return x == 0 ? 1 : std::sin(angle) / angle;
}

double kernel_radius(ResizeFilter filter) {
  switch (filter) {
    case ResizeFilter::lanczos: return 3;
    case ResizeFilter::bicubic: return 2;
    case ResizeFilter::box: return 0.5;
    default: return 1;
  }
}

double kernel_at(ResizeFilter filter, double x) {
  if (filter == ResizeFilter::box) return x > -0.5 && x <= 0.5 ? 1 : 0;
  const double d = std::abs(x);
  if (d >= kernel_radius(filter)) return 0;
  switch (filter) {
    case ResizeFilter::lanczos: return sinc(d) * sinc(d / 3);
    // Keys' cubic, with a = -1/2.
    case ResizeFilter::bicubic:
      return d < 1 ? (1.5 * d - 2.5) * d * d + 1 : ((2.5 - 0.5 * d) * d - 4) * d + 2;
    // Pillow has these two constants in single precision.
    case ResizeFilter::hamming: return sinc(d) * (0.54F + 0.46F * std::cos(d * std::numbers::pi));
    default: return 1 - d;
  }
}

/// One new position: the weights of the old ones from `first` on.
struct Taps {
  Dim first;
  std::vector<std::int32_t> weights;
};
using AxisTaps = std::vector<Taps>;

AxisTaps nearest_taps(double step, Dim old_count, PixelRange wanted) {
  AxisTaps taps;
  // A running sum, as a product would round to the other side of some ties.
  double centre = step / 2;
  for (Dim i = 0; i < wanted.end; ++i) {
    const Dim nearest = std::min(static_cast<Dim>(centre), old_count - 1);
    if (i >= wanted.first) taps.push_back({nearest, {whole_weight}});
    centre += step;
  }
  return taps;
}

AxisTaps taps_for(Dim old_count, Dim new_count, ResizeFilter filter, PixelRange wanted) {
  const double step = static_cast<double>(old_count) / new_count;
  if (filter == ResizeFilter::nearest || old_count == new_count) {
    return nearest_taps(step, old_count, wanted);
  }
  const double stretch = std::max(step, 1.0);
  const double reach = kernel_radius(filter) * stretch;
  AxisTaps taps;
  std::vector<double> heights;
  for (Dim i = wanted.first; i < wanted.end; ++i) {
    const double centre = (i + 0.5) * step;
    const auto first = static_cast<Dim>(std::max(centre - reach + 0.5, 0.0));
    const auto end = static_cast<Dim>(std::min<double>(centre + reach + 0.5, old_count));
    heights.clear();
    double total = 0;
    for (Dim j = first; j < end; ++j) {
      total += heights.emplace_back(kernel_at(filter, (j - centre + 0.5) * (1 / stretch)));
    }
    std::vector<std::int32_t> weights(heights.size());
    std::transform(heights.begin(), heights.end(), weights.begin(), [total](double height) {
      return total == 0 ? 0 : std::lround(height / total * whole_weight);
    });
    taps.push_back({first, std::move(weights)});
  }
  return taps;
}

/// The old positions that the taps read. They are then counted from the first of those.
PixelRange rebase(AxisTaps& taps) {
  const PixelRange read{taps.front().first, taps.back().first + std::ssize(taps.back().weights)};
  for (Taps& tap : taps) tap.first -= read.first;
  return read;
}

std::uint8_t rounded_byte(std::int32_t sum) {
  return std::clamp((sum + whole_weight / 2) >> weight_bits, 0, 255);
}

Image mix_columns(const Image& image, const AxisTaps& taps, PixelRange rows) {
  Image mixed({rows.count(), std::ssize(taps)});
  std::uint8_t* out = mixed.at(0);
  for (Dim y = rows.first; y < rows.end; ++y) {
    const std::uint8_t* const row = image.at(y);
    for (const Taps& tap : taps) {
      const std::uint8_t* in = row + tap.first * Image::channels;
      std::array<std::int32_t, Image::channels> sums{};
      for (const std::int32_t weight : tap.weights) {
        for (std::int32_t& sum : sums) sum += weight * *in++;
      }
      for (const std::int32_t sum : sums) *out++ = rounded_byte(sum);
    }
  }
  return mixed;
}

Image mix_rows(const Image& image, const AxisTaps& taps, PixelRange columns) {
  Image mixed({std::ssize(taps), columns.count()});
  std::uint8_t* out = mixed.at(0);
  std::vector<std::int32_t> sums;
  for (const Taps& tap : taps) {
    sums.assign(columns.count() * Image::channels, 0);
    Dim y = tap.first;
    for (const std::int32_t weight : tap.weights) {
      const std::uint8_t* in = image.at(y++, columns.first);
      for (std::int32_t& sum : sums) sum += weight * *in++;
    }
    out = std::transform(sums.begin(), sums.end(), out, rounded_byte);
  }
  return mixed;
}

}  // namespace

Image resize_part(const Image& image, ImageSize size, ResizeFilter filter, PixelRange rows,
                  PixelRange columns) {
  AxisTaps down = taps_for(image.height, size.height, filter, rows);
  AxisTaps across = taps_for(image.width, size.width, filter, columns);
  // The first pass rounds to bytes, so the order shows in the result. This is Pillow 13's.
  const Dim lost_rows = image.height - size.height;
  if (lost_rows > 0 && lost_rows > 2 * (image.width - size.width)) {
    const Image lower = mix_rows(image, down, rebase(across));
    return mix_columns(lower, across, {0, lower.height});
  }
  const Image narrower = mix_columns(image, across, rebase(down));
  return mix_rows(narrower, down, {0, narrower.width});
}

}  // namespace reel::detail
