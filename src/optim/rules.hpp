#pragma once

#include "reel/tensor.hpp"

// The update rules share these pieces.
namespace reel::detail {

/// Throws unless the option is finite and at least 0.
void require_non_negative(const char* option, double value);
/// Throws unless the option is in [0, 1).
void require_fraction(const char* option, double value);

/// Checks the two options that every rule has.
void require_rate_and_decay(const auto& options) {
  require_non_negative("learning_rate", options.learning_rate);
  require_non_negative("weight_decay", options.weight_decay);
}

/// Returns keep * buffer + added. Subnormal results become 0: rounding would otherwise hold a
/// fading buffer there for ever, where arithmetic is many times slower.
Tensor faded(const Tensor& buffer, double keep, const Tensor& added);

/// Sets parameter = shrink * parameter - rate * direction.
void move_parameter(const Tensor& parameter, double rate, const Tensor& direction,
                    double shrink = 1);

}  // namespace reel::detail
