#pragma once

#include <string>
#include <vector>

#include "pretrained/skeletons.hpp"

namespace reel::nn::detail {

/// An option that bears on a model's outputs. Options that compute the same give the same values.
struct Trait {
  std::string option;
  std::string value;
  /// The option switches a bias off, so a model with that bias at 0 computes the same.
  bool lacks_bias = false;
};

/// `options` have every default filled in. Those that have no effect are left out.
std::vector<Trait> traits_of(const SkeletonOptions& options);

}  // namespace reel::nn::detail
