// The twin of torch_conv_transpose.py.
#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

/// Values that the twin can make too, so that the results can be compared.
Tensor wave(const Shape& shape) {
  const Tensor places = cast(arange(0, shape.numel()), DType::f64);
  return reshape(cast(sin(square(places)), DType::f32), shape);
}

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times a transposed convolution of 64 to 32 channels, forward and backward");
  const Tensor x = variable(wave({32, 64, 32, 32}));
  const Tensor weight = variable(wave({64, 32, 4, 4}));
  const Tensor bias = variable(wave({32}));
  const Tensor seed = wave({32, 32, 64, 64});

  const Dim products = weight.numel() * x.numel() / x.size(1);
  bench::Result result{"conv_transpose", weight.numel() + bias.numel(),
                       static_cast<double>(6 * products)};
  for (Dim step = 0; step < flags.steps_or(20); ++step) {
    Tensor y;
    Gradients gradients;
    result.seconds.push_back(bench::seconds_of([&] {
      y = conv_transpose(x, weight, bias, {.stride = 2, .padding = 1});
      gradients = backward(y, {x, weight, bias}, {.seed = seed});
    }));
    const NoGrad no_grad;
    result.loss = (mean(abs(y)) + mean(abs(gradients[x])) + mean(abs(gradients[weight])) +
                   mean(abs(gradients[bias])))
                      .item<double>();
  }
  bench::print(result);
}
