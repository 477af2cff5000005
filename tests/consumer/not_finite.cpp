// Compiled with -ffast-math, as is reel if the project's flags reach it.
#include <cstdio>
#include <reel/reel.hpp>

int main() {
  const reel::Tensor weight = reel::variable(reel::zeros({3}));
  reel::optim::AdamW optimizer(reel::NamedTensors{{"weight", weight}});
  try {
    optimizer.step(backward(sum(weight / weight), {weight}));
  } catch (const reel::Error& error) {
    std::puts(error.reason());
    return all(weight == 0).item<bool>() ? 0 : 1;
  }
  return 1;
}
