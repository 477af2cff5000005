#pragma once

#include <map>
#include <string>
#include <vector>

#include "reel/dtype.hpp"
#include "reel/shape.hpp"

namespace reel::nn::detail {

/// The weight of a Linear or of an Embedding.
struct LayerWeight {
  std::string name;
  /// The length of a row.
  Dim in = 0;
  bool is_table = false;
};

/// The dtype of each weight of a model that is kept in a narrow `dtype`, by name. Those that are
/// left out are not narrowed. `weights` are in the order of their layers.
std::map<std::string, DType> weight_mix(const std::vector<LayerWeight>& weights, DType dtype);

/// The one with more bits for an element.
inline DType wider_of(DType a, DType b) { return size_of(b, 256) > size_of(a, 256) ? b : a; }

}  // namespace reel::nn::detail
