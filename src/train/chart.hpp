#pragma once

#include <span>

#include "reel/train/metrics.hpp"

namespace reel::detail {

/// The series of the training loss.
constexpr const char* loss_name = "loss";

struct Curve {
  std::string name;
  std::span<const train::Measurement> points;
};

/// The mean of the last few of some values.
double smoothed_end(std::span<const train::Measurement> points);

/// An SVG picture. Values that are not finite are left out.
std::string draw_chart(const std::vector<Curve>& curves, const std::optional<train::Level>& level);

}  // namespace reel::detail
