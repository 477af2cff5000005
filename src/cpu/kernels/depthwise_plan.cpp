#include "cpu/kernels/depthwise_plan.hpp"

#include <algorithm>

#include "cpu/kernels.hpp"

namespace reel::detail::host {
namespace {

Shape phase_extent(const Window& window) {
  Shape extent = window.places;
  for (Dim axis = 0; axis < 3; ++axis) {
    extent[axis] += (window.kernel[axis] - 1) * window.dilation[axis] / window.stride[axis];
  }
  return extent;
}

}  // namespace

bool suits_depthwise(const Window& window) {
  // Otherwise most of the padded plane would be read by no tap, or for outputs that are not kept.
  const Shape extent = phase_extent(window);
  double waste = 1;
  for (Dim axis = 0; axis < 3; ++axis) {
    if (window.stride[axis] > std::max<Dim>(window.kernel[axis], 2)) return false;
    waste *= static_cast<double>(extent[axis]) / static_cast<double>(window.places[axis]);
  }
  return waste <= 32;
}

DepthwisePlan::DepthwisePlan(const Shape& size, const Window& window) : stride(window.stride[2]) {
  const Shape extent = phase_extent(window);
  const Shape& steps = window.stride;
  phase_size = extent.numel();
  padded_size = Shape{phase_size, steps.numel()}.numel();
  const auto within_phase = [&](Dim z, Dim y, Dim x) {
    return (z * extent[1] + y) * extent[2] + x;
  };
  const auto padded_place = [&](Dim z, Dim y, Dim x) {
    const Dim phase = (z % steps[0] * steps[1] + y % steps[1]) * steps[2] + x % steps[2];
    return phase * phase_size + within_phase(z / steps[0], y / steps[1], x / steps[2]);
  };
  const auto for_each_row = [](const Shape& shape, const auto& body) {
    for (Dim row = 0; row < shape[0] * shape[1]; ++row) body(row, row / shape[1], row % shape[1]);
  };

  for_each_row(window.kernel, [&](Dim /*row*/, Dim z, Dim y) {
    for (Dim x = 0; x < window.kernel[2]; ++x) {
      offsets.push_back(
          padded_place(z * window.dilation[0], y * window.dilation[1], x * window.dilation[2]));
    }
  });
  for_each_row(size, [&](Dim row, Dim z, Dim y) {
    z += window.before[0];
    y += window.before[1];
    if (z / steps[0] >= extent[0] || y / steps[1] >= extent[1]) return;
    for (Dim first = 0; first < std::min(stride, size[2]); ++first) {
      const Dim x = first + window.before[2];
      const Dim count = std::min(ceil_div(size[2] - first, stride), extent[2] - x / stride);
      if (count > 0) inputs.push_back({row * size[2] + first, padded_place(z, y, x), count});
    }
  });
  for_each_row(window.places, [&](Dim row, Dim z, Dim y) {
    outputs.push_back({row * window.places[2], within_phase(z, y, 0), window.places[2]});
  });
  span = outputs.back().padded + window.places[2];
}

}  // namespace reel::detail::host
