#include "optim/rules.hpp"

#include <cmath>
#include <limits>

#include "core/require.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"

namespace reel::detail {

void require_non_negative(const char* option, double value) {
  require(std::isfinite(value) && value >= 0, "{} must be finite and at least 0, not {}", option,
          value);
}

void require_fraction(const char* option, double value) {
  require(value >= 0 && value < 1, "{} must be at least 0 and less than 1, not {}", option, value);
}

Tensor faded(const Tensor& buffer, double keep, const Tensor& added) {
  const double least_normal = buffer.dtype() == DType::f64 ? std::numeric_limits<double>::min()
                                                           : std::numeric_limits<float>::min();
  const Tensor next = keep * buffer + added;
  return where(abs(next) < least_normal, 0, next);
}

void move_parameter(const Tensor& parameter, double rate, const Tensor& direction, double shrink) {
  assign(parameter, (shrink == 1 ? parameter : shrink * parameter) - rate * direction);
}

}  // namespace reel::detail
