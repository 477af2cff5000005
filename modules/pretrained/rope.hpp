#pragma once

#include "pretrained/family.hpp"

// The settings of rotary positions (RoPE). transformers 4 writes rope_theta and rope_scaling, and
// transformers 5 writes both within rope_parameters.
namespace reel::nn::detail {

struct Rope {
  double base = 0;
  RotaryScaling scaling{};
  /// The model's context, as far as the scaling extends it.
  Dim context_length = 0;
};

/// Whichever of rope_scaling and rope_parameters counts.
Settings rope_settings(const Settings& config);
std::string rope_type(const Settings& rope);

/// Reads `rope` as settings of this `type`, for `dims` channels. `base` is the default.
Rope read_rope(const Settings& config, const Settings& rope, const std::string& type, double base,
               Dim dims);

void use_rope(Architecture& architecture, const Rope& rope);

/// The value of rope_scaling, which both releases read.
nlohmann::json rope_scaling_json(const RotaryScaling& scaling);

}  // namespace reel::nn::detail
