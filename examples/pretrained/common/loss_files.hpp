#pragma once

#include <string>
#include <vector>

namespace example {

inline constexpr const char* loss_table_file = "losses.csv";
inline constexpr const char* loss_curve_file = "losses.svg";

/// A level to draw across the curve, such as the validation loss.
struct Level {
  std::string name{};
  double loss = 0;
};

/// Writes each step's loss into `folder`, as a table and as a curve.
void write_losses(const std::string& folder, const std::vector<double>& losses, const Level& level);

}  // namespace example
