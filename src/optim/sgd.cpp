#include "reel/optim/sgd.hpp"

#include "core/require.hpp"
#include "optim/rules.hpp"
#include "reel/ops/arithmetic.hpp"

namespace reel::optim {

using namespace detail;

SGD::SGD(const NamedTensors& parameters, const SGDOptions& options, Where where)
    : SGD(std::vector{Group<SGDOptions>{parameters, options}}, where) {}

SGD::SGD(const std::vector<Group<SGDOptions>>& groups, Where where) {
  const Frame frame("SGD", where);
  for (const auto& [parameters, options] : groups) {
    require_rate_and_decay(options);
    require_non_negative("momentum", options.momentum);
    require(!options.nesterov || options.momentum > 0, "nesterov needs a momentum above 0");
    std::vector<std::string> buffers;
    if (options.momentum > 0) buffers.emplace_back("momentum");
    add_group(parameters, buffers);
    options_.push_back(options);
  }
}

void SGD::apply(const Update& update) const {
  const SGDOptions& options = options_[update.group];
  Tensor direction = update.full_gradient(options.weight_decay);
  if (options.momentum > 0) {
    const Tensor& momentum = update.buffers[0];
    fade_and_add(momentum, options.momentum, direction);
    direction = options.nesterov ? direction + options.momentum * momentum : momentum;
  }
  descend(update.parameter, options.learning_rate * update.rate_factor, direction);
}

}  // namespace reel::optim
