#include "optim/descent.hpp"

#include "autograd/gradient_store.hpp"
#include "autograd/modes.hpp"
#include "ops/rounded_copy.hpp"
#include "optim/rules.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/math.hpp"

namespace reel::detail {
namespace {

struct NextValues {
  Tensor mean_square{}, momentum{}, direction{};
};

NextValues next_values(const Descent& descent) {
  const DescentRule& rule = descent.rule;
  NextValues next;
  Tensor g = scaled(descent.gradient, descent.scale);
  if (rule.weight_decay != 0) g = g + rule.weight_decay * descent.parameter;
  if (descent.mean_square.defined()) {
    next.mean_square =
        faded(descent.mean_square, rule.mean_square.keep, rule.mean_square.take * g * g);
    g = g / (sqrt(next.mean_square) + rule.eps);
  }
  if (descent.momentum.defined()) {
    const Tensor fresh = rule.momentum.take * g;
    next.momentum = faded(descent.momentum, rule.momentum.keep, fresh);
    g = rule.nesterov ? fresh + rule.momentum.keep * next.momentum : next.momentum;
  }
  next.direction = g;
  return next;
}

bool descend_fused(const Descent& descent) {
  const auto& [parameter, gradient, scale, mean_square, momentum, direction, rule] = descent;
  if (!descends_in_place(parameter)) return false;
  const Tensor rounded = rounded_copy_to_refresh(parameter);
  if (!fused(parameter)->descend({view(parameter), view(gradient), view(scale), view(mean_square),
                                  view(momentum), view(direction), rule, view(rounded)})) {
    return false;
  }
  for (const Tensor* written : {&parameter, &mean_square, &momentum}) {
    if (written->defined()) mark_written(*written);
  }
  mark_refreshed(parameter, rounded);
  return true;
}

}  // namespace

bool descends_in_place(const Tensor& parameter) {
  // The search for anomalies looks at each op's result.
  return fused(parameter) != nullptr && parameter.is_contiguous() && !modes().anomalies;
}

Tensor direction_of(const Descent& descent) { return next_values(descent).direction; }

void descend(const Descent& descent) {
  if (descend_fused(descent)) return;
  const NextValues next = next_values(descent);
  if (next.mean_square.defined()) assign(descent.mean_square, next.mean_square);
  if (next.momentum.defined()) assign(descent.momentum, next.momentum);
  move_parameter(descent.parameter, descent.rule.rate,
                 descent.direction.defined() ? descent.direction : next.direction,
                 descent.rule.shrink);
}

}  // namespace reel::detail
