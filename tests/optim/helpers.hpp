#pragma once

#include "support/checks.hpp"

namespace reel::test {

inline Gradients gradient_of(const Tensor& x, const Tensor& gradient) {
  Gradients gradients;
  gradients.set(x, gradient);
  return gradients;
}

inline NamedTensors named(const Tensor& x) { return {{"p", x}}; }

}  // namespace reel::test

#define ALL_OPTIMIZERS \
  optim::SGD, optim::Adam, optim::AdamW, optim::RMSprop, optim::Adagrad, optim::Muon
