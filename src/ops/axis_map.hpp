#pragma once

#include <vector>

#include "reel/tensor.hpp"

// Interpolation and average pooling are separable: a sparse matrix acts on each axis in turn.
namespace reel::detail {

/// Output rows[i] gains weights[i] times input columns[i].
struct AxisMap {
  void add(Dim row, Dim column, double weight) {
    rows.push_back(row);
    columns.push_back(column);
    weights.push_back(weight);
  }

  Dim outputs = 0;
  std::vector<Dim> rows{};
  std::vector<Dim> columns{};
  std::vector<double> weights{};
};

/// Applies one map to each of the last axes of a floating x.
Tensor map_last_axes(const Tensor& x, const std::vector<AxisMap>& maps);

/// Throws unless `sizes` has 1 to 3 positive entries, and x is [batch, channels] and as many axes,
/// none of them empty.
void require_spatial(const Tensor& x, const Shape& sizes, const char* role);

}  // namespace reel::detail
