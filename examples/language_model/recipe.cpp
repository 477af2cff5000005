#include "recipe.hpp"

namespace example {

Optimizers make_optimizers(const Recipe& recipe, const reel::NamedTensors& parameters) {
  const double rate = recipe.learning_rate;
  reel::NamedTensors matrices =
      parameters.filter([](const reel::NamedTensor& entry) { return entry.tensor.rank() == 2; });
  const reel::NamedTensors vectors = parameters.without(matrices);

  Optimizers optimizers;
  if (recipe.muon) {
    const reel::NamedTensors inner = matrices.matching("decoder.*");
    optimizers.push_back(std::make_unique<optim::Muon>(
        inner, optim::MuonOptions{.learning_rate = rate, .momentum = 0.9, .weight_decay = 0}));
    matrices = matrices.without(inner);
  }
  const std::vector<optim::Group<optim::AdamWOptions>> groups{
      {matrices,
       {.learning_rate = rate, .beta2 = 0.99, .weight_decay = 0.1, .state = recipe.adam_state}},
      {vectors, {.learning_rate = rate, .beta2 = 0.99, .weight_decay = 0}}};
  optimizers.push_back(std::make_unique<optim::AdamW>(groups));
  return optimizers;
}

}  // namespace example
