// Compares matrix engines on the shapes of transformers' layers. Run it under each REEL_GEMM.
#include <fmt/format.h>

#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

/// Returns the GFLOP/s of a linear layer's three products: forward, and both gradients.
double layer_gflops(Dim rows, Dim in, Dim out, Precision precision, Dim steps) {
  const MixedPrecision mixed(precision);
  const Tensor x = variable(normal(Key(1), {rows, in}));
  const Tensor weight = variable(normal(Key(2), {out, in}));
  const Tensor seed = normal(Key(3), {rows, out});
  std::vector<double> seconds;
  for (Dim step = 0; step < steps; ++step) {
    // Each step has a new input, which is rounded anew.
    const Tensor input = clone(x);
    seconds.push_back(bench::seconds_of([&] {
      backward(linear(input, weight), {x, weight}, {.seed = seed});
    }));
  }
  return 6e-9 * static_cast<double>(rows * in * out) / bench::median(seconds);
}

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times linear layers, forward and backward, in f32 and under MixedPrecision");
  fmt::print("Engines:");
  for (const MatrixEngine& engine : cpu_info().matrix_engines) {
    if (engine.in_use) fmt::print(" {}", engine.name);
  }
  fmt::print("\n{:>6} {:>6} {:>6} {:>12} {:>14}\n", "rows", "in", "out", "f32 GFLOP/s",
             "mixed GFLOP/s");
  for (const Shape& layer : {Shape{768, 128, 512}, Shape{2048, 384, 384}, Shape{2048, 384, 1536},
                             Shape{256, 768, 3072}, Shape{256, 3072, 768}}) {
    const auto gflops = [&](Precision precision) {
      return layer_gflops(layer[0], layer[1], layer[2], precision, flags.steps_or(10));
    };
    fmt::print("{:6} {:6} {:6} {:12.0f} {:14.0f}\n", layer[0], layer[1], layer[2],
               gflops(Precision::full), gflops(Precision::bf16));
  }
}
