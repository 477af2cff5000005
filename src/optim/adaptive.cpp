#include "reel/optim/adaptive.hpp"

#include "optim/rules.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/math.hpp"

namespace reel::optim {

using namespace detail;

RMSprop::RMSprop(const NamedTensors& parameters, const RMSpropOptions& options, Where where)
    : RMSprop(std::vector{Group<RMSpropOptions>{parameters, options}}, where) {}

RMSprop::RMSprop(const std::vector<Group<RMSpropOptions>>& groups, Where where) {
  const Frame frame("RMSprop", where);
  for (const auto& [parameters, options] : groups) {
    require_rate_and_decay(options);
    require_fraction("alpha", options.alpha);
    require_non_negative("eps", options.eps);
    require_non_negative("momentum", options.momentum);
    std::vector<std::string> buffers{"mean_square"};
    if (options.momentum > 0) buffers.emplace_back("momentum");
    add_group(parameters, buffers);
    options_.push_back(options);
  }
}

void RMSprop::apply(const Update& update) const {
  const RMSpropOptions& options = options_[update.group];
  const Tensor gradient = update.full_gradient(options.weight_decay);
  const Tensor& mean_square = update.buffers[0];
  fade_and_add(mean_square, options.alpha, (1 - options.alpha) * gradient * gradient);
  Tensor direction = gradient / (sqrt(mean_square) + options.eps);
  if (options.momentum > 0) {
    const Tensor& momentum = update.buffers[1];
    fade_and_add(momentum, options.momentum, direction);
    direction = momentum;
  }
  descend(update.parameter, options.learning_rate * update.rate_factor, direction);
}

Adagrad::Adagrad(const NamedTensors& parameters, const AdagradOptions& options, Where where)
    : Adagrad(std::vector{Group<AdagradOptions>{parameters, options}}, where) {}

Adagrad::Adagrad(const std::vector<Group<AdagradOptions>>& groups, Where where) {
  const Frame frame("Adagrad", where);
  for (const auto& [parameters, options] : groups) {
    require_rate_and_decay(options);
    require_non_negative("eps", options.eps);
    add_group(parameters, {"sum_square"});
    options_.push_back(options);
  }
}

void Adagrad::apply(const Update& update) const {
  const AdagradOptions& options = options_[update.group];
  const Tensor gradient = update.full_gradient(options.weight_decay);
  const Tensor& sum_square = update.buffers[0];
  fade_and_add(sum_square, 1, square(gradient));
  descend(update.parameter, options.learning_rate * update.rate_factor,
          gradient / (sqrt(sum_square) + options.eps));
}

}  // namespace reel::optim
