#pragma once

#include "support/checks.hpp"

// Small f64 models whose likeliest token depends much on what came before.
namespace reel::test {

using Tokens = std::vector<Dim>;

inline const nn::Pass inference = nn::Pass::inference();

template <class Model>
Model lively(Model model) {
  model.initialize("*", nn::init::normal(0.6));
  model.initialize("*norm.weight", nn::init::constant(1));
  model.initialize("*.bias", nn::init::normal(0.1));
  return model;
}

inline nn::LanguageModel lively_model(nn::Positions positions, Dim max_length, Dim vocab = 13) {
  return lively(nn::LanguageModel(
      nn::Scope::root({.seed = 1, .dtype = DType::f64}),
      {.vocab = vocab,
       .max_length = max_length,
       .decoder = {.dim = 8, .depth = 2, .heads = 2, .positions = positions, .ff_dim = 12},
       .tie = false}));
}

inline nn::Transformer lively_transformer(Dim vocab, Dim max_length = 0) {
  return lively(nn::Transformer(nn::Scope::root({.seed = 1, .dtype = DType::f64}),
                                {.vocab = vocab,
                                 .max_length = max_length,
                                 .stack = {.dim = 8, .depth = 2, .heads = 2, .ff_dim = 12}}));
}

}  // namespace reel::test
