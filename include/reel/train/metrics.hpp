#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel::train {

struct Measurement {
  Dim step = 0;
  double value = 0;
};

/// A dashed line across a chart, such as the loss of guessing.
struct Level {
  std::string name{};
  double value = 0;
};

/// Named series of numbers over the steps of a run. The training loss is the one named "loss".
class Metrics {
 public:
  /// A second value for a series' last step replaces the first. Throws on an earlier step.
  void add(const std::string& name, Dim step, double value, Where where = {});

  /// "loss" first, and then the others in alphabetical order.
  std::vector<std::string> names() const;
  /// Empty for a name that was never added.
  std::vector<Measurement> series(const std::string& name) const;
  /// The mean of a series' last values: a tenth of them, and at most 50. NaN if there is none.
  double smoothed(const std::string& name) const;

  /// A column for each series, and a row for each step that has a value.
  std::string csv() const;
  /// A chart of "loss", raw and smoothed, and of each other series whose name ends in "loss".
  std::string svg(const std::optional<Level>& level = {}) const;

 private:
  std::map<std::string, std::vector<Measurement>> series_;
};

/// Text that stays text in an SVG or XML file of your own.
std::string escape_xml(std::string_view text);

}  // namespace reel::train
