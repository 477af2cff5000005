#pragma once

#include <algorithm>

#include "support/checks.hpp"

namespace reel::test {

/// A copy of every value, by name.
inline NamedTensors snapshot(const NamedTensors& tensors) {
  const NoGrad no_grad;
  NamedTensors copies;
  for (const NamedTensor& entry : tensors) copies.add({entry.name, clone(entry.tensor)});
  return copies;
}

inline bool same_tensors(const NamedTensors& a, const NamedTensors& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const NamedTensor& entry) {
           return b.contains(entry.name) && same_bits(entry.tensor, b.at(entry.name));
         });
}

/// A tiny language model with dropout and a tied head, and its two optimizers.
struct Trainee {
  static constexpr Dim vocab = 7;

  explicit Trainee(Dim seed = 1, Dim dim = 4)
      : model(nn::Scope::root({.seed = seed}), {.vocab = vocab,
                                                .decoder = {.dim = dim,
                                                            .depth = 1,
                                                            .heads = 2,
                                                            .positions = nn::Positions::rotary,
                                                            .branch_dropout = 0.2}}),
        matrices(model.parameters().matching("decoder.*").filter([](const NamedTensor& entry) {
          return entry.tensor.rank() == 2;
        })),
        muon(matrices, {.learning_rate = 0.01, .iterations = 1}),
        adam(model.parameters().without(matrices), {.learning_rate = 0.01}) {}

  Gradients gradients(Dim step, const Shape& batch = {2, 3}) const {
    const Key key = Key(2).fold(step);
    const Tensor ids = randint(key.fold("batch"), batch, 0, vocab);
    Gradients all =
        backward(cross_entropy(model(ids, nn::Pass::training(key)), ids), model.parameters());
    clip_norm(all, 0.5);
    return all;
  }

  void train(Dim step, const Shape& batch = {2, 3}) {
    const Gradients all = gradients(step, batch);
    muon.step(all);
    adam.step(all);
  }

  TrainingState state() { return {model.state(), {&muon, &adam}}; }

  NamedTensors values() {
    NamedTensors all = model.state();
    all.add_all(muon.state(), "muon.");
    all.add_all(adam.state(), "adam.");
    return snapshot(all);
  }

  nn::LanguageModel model;
  NamedTensors matrices;
  optim::Muon muon;
  optim::AdamW adam;
};

}  // namespace reel::test
