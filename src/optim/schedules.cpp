#include "reel/optim/schedules.hpp"

#include <cmath>
#include <numbers>

#include "core/require.hpp"

namespace reel::optim {

using namespace detail;

namespace {

double ratio(Dim a, Dim b) { return static_cast<double>(a) / static_cast<double>(b); }

void require_step(Dim step) { require(step >= 0, "the step must be at least 0, not {}", step); }

/// `height` falls from 1 to 0 as its argument, the share of the decay that is over, rises to 1.
double warm_up_and_decay(Dim step, const DecayOptions& options, double (*height)(double)) {
  const auto [steps, warmup, floor] = options;
  require_step(step);
  require(steps > 0, "steps must be positive, not {}", steps);
  require(warmup >= 0, "warmup must be at least 0, not {}", warmup);
  require(floor >= 0 && floor <= 1, "floor is a factor on the rate, from 0 to 1, not {}", floor);
  if (step >= steps) return floor;
  if (step < warmup) return ratio(step + 1, warmup);
  return floor + (1 - floor) * height(ratio(step - warmup, steps - warmup));
}

}  // namespace

double cosine_schedule(Dim step, const DecayOptions& options, Where where) {
  const Frame frame("cosine_schedule", where);
  return warm_up_and_decay(step, options,
                           [](double done) { return (1 + std::cos(std::numbers::pi * done)) / 2; });
}

double linear_schedule(Dim step, const DecayOptions& options, Where where) {
  const Frame frame("linear_schedule", where);
  return warm_up_and_decay(step, options, [](double done) { return 1 - done; });
}

double inverse_sqrt_schedule(Dim step, Dim warmup, Where where) {
  const Frame frame("inverse_sqrt_schedule", where);
  require_step(step);
  require(warmup > 0, "warmup must be positive, not {}", warmup);
  const double progress = (static_cast<double>(step) + 1) / static_cast<double>(warmup);
  return step < warmup ? progress : 1 / std::sqrt(progress);
}

}  // namespace reel::optim
