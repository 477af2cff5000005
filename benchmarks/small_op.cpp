// The twin of torch_small_op.py.
#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

int main(int argc, char** argv) {
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times one multiplication of four elements, forward and backward");
  const Tensor a = variable(from_values<float>({1, 2, 3, 4}));
  const Tensor b = variable(from_values<float>({5, 6, 7, 8}));
  const std::vector<Tensor> inputs{a, b};
  const BackwardOptions options{.seed = ones({4})};

  // One multiplication is too quick for the clock.
  constexpr int repeats = 10'000;
  bench::Result result{"small_op", a.numel() + b.numel(), 3.0 * 4};
  Gradients gradients;
  for (Dim step = 0; step < flags.steps_or(20); ++step) {
    const double seconds = bench::seconds_of([&] {
      for (int i = 0; i < repeats; ++i) gradients = backward(a * b, inputs, options);
    });
    result.seconds.push_back(seconds / repeats);
  }
  result.loss = sum(gradients[a] * gradients[b]).item<double>();
  bench::print(result);
}
