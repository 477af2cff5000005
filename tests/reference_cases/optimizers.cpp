// The kind `optimize` of tests/reference/ops.py, whose options have PyTorch's names.
#include "reference_cases/call.hpp"

namespace reel::reference {
namespace {

using namespace optim;

void read_rule(Call& c, SGDOptions& options) {
  c.read("momentum", options.momentum);
  c.read("nesterov", options.nesterov);
}

void read_rule(Call& c, RMSpropOptions& options) {
  c.read("alpha", options.alpha);
  c.read("eps", options.eps);
  c.read("momentum", options.momentum);
}

void read_rule(Call& c, AdagradOptions& options) { c.read("eps", options.eps); }

template <class AnyAdamOptions>
void read_rule(Call& c, AnyAdamOptions& options) {
  std::pair betas{options.beta1, options.beta2};
  c.read("betas", betas);
  std::tie(options.beta1, options.beta2) = betas;
  c.read("eps", options.eps);
}

template <class Rule, class Options>
Outputs optimize(Call& c) {
  Options options{.learning_rate = c.option<double>("learning_rate")};
  c.read("weight_decay", options.weight_decay);
  read_rule(c, options);
  const Tensor weight = variable(c.input("weight"));
  const Tensor steps = c.input("gradients");
  Rule optimizer(NamedTensors{{"weight", weight}}, options);
  for (Dim step = 0; step < steps.size(0); ++step) {
    Gradients gradients;
    gradients.set(weight, select(steps, 0, step));
    optimizer.step(gradients);
  }
  return detach(weight);
}

Outputs run_optimize(Call& c) {
  Kinds::mapped_type run;
  c.read("optimizer", run,
         Kinds{{"SGD", optimize<SGD, SGDOptions>},
               {"Adam", optimize<Adam, AdamOptions>},
               {"AdamW", optimize<AdamW, AdamWOptions>},
               {"RMSprop", optimize<RMSprop, RMSpropOptions>},
               {"Adagrad", optimize<Adagrad, AdagradOptions>}});
  if (!run) throw Failure("the option 'optimizer' is missing");
  return run(c);
}

}  // namespace

Kinds optimizer_kinds() { return {{"optimize", run_optimize}}; }

}  // namespace reel::reference
