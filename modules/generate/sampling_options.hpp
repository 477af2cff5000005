#pragma once

#include <cmath>

#include "layers/checks.hpp"
#include "reel/nn/generate.hpp"

namespace reel::nn::detail {

inline void check_sampling(const SamplingOptions& o) {
  require(std::isfinite(o.temperature) && o.temperature >= 0,
          "temperature must be finite and at least 0, not {}", o.temperature);
  require_not_negative({{"top_k", o.top_k}});
  require(o.top_p > 0 && o.top_p <= 1, "top_p must be in (0, 1], not {}", o.top_p);
  require(o.min_p >= 0 && o.min_p <= 1, "min_p must be in [0, 1], not {}", o.min_p);
}

}  // namespace reel::nn::detail
