#include "reel/optim/sgd.hpp"

#include "core/require.hpp"
#include "optim/descent.hpp"
#include "optim/rules.hpp"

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

bool SGD::cannot_fail(const Tensor& parameter) const { return descends_in_place(parameter); }

void SGD::apply(const Update& update) const {
  const SGDOptions& options = options_[update.group];
  Descent descent = descent_of(update, {.weight_decay = options.weight_decay,
                                        .momentum = {.keep = options.momentum},
                                        .nesterov = options.nesterov,
                                        .rate = options.learning_rate * update.rate_factor});
  if (options.momentum > 0) descent.momentum = update.buffers[0];
  descend(descent);
}

}  // namespace reel::optim
