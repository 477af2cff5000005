#pragma once

#include <cmath>

#include "reel/nn/init.hpp"

namespace reel::nn::detail {

/// The weight and bias start like this in a layer whose outputs each see `fan_in` inputs.
inline Initializer fan_in_uniform(Dim fan_in) {
  return init::uniform(1 / std::sqrt(static_cast<double>(fan_in)));
}

}  // namespace reel::nn::detail
