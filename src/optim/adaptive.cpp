#include "reel/optim/adaptive.hpp"

#include "optim/descent.hpp"
#include "optim/rules.hpp"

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

bool RMSprop::cannot_fail(const Tensor& parameter) const { return descends_in_place(parameter); }

void RMSprop::apply(const Update& update) const {
  const RMSpropOptions& options = options_[update.group];
  Descent descent =
      descent_of(update, {.weight_decay = options.weight_decay,
                          .mean_square = {.keep = options.alpha, .take = 1 - options.alpha},
                          .eps = options.eps,
                          .momentum = {.keep = options.momentum},
                          .rate = options.learning_rate * update.rate_factor});
  descent.mean_square = update.buffers[0];
  if (options.momentum > 0) descent.momentum = update.buffers[1];
  descend(descent);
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

bool Adagrad::cannot_fail(const Tensor& parameter) const { return descends_in_place(parameter); }

void Adagrad::apply(const Update& update) const {
  const AdagradOptions& options = options_[update.group];
  Descent descent = descent_of(update, {.weight_decay = options.weight_decay,
                                        .mean_square = {.keep = 1},
                                        .eps = options.eps,
                                        .rate = options.learning_rate * update.rate_factor});
  descent.mean_square = update.buffers[0];
  descend(descent);
}

}  // namespace reel::optim
