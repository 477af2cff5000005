#include "runtime/uneven_threads.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

/// Returns the result of a feed-forward layer with a residual, and all of its gradients, flattened.
Tensor feed_forward_results(Dim rows, bool is_gated, DType weights) {
  constexpr Dim dim = 40;
  constexpr Dim hidden = 531;
  std::vector<Tensor> trained;
  Dim draws = 0;
  const auto draw = [&](const Shape& shape, DType dtype) {
    const Tensor x = variable(cast(normal(Key(1).fold(++draws), shape) * 0.2, dtype));
    if (x.requires_grad()) trained.push_back(x);
    return x;
  };
  const auto layer = [&](Dim out, Dim in) {
    return LinearWeights{draw({out, in}, weights), draw({out}, weights)};
  };
  const Tensor x = draw({rows, dim}, compute_dtype(weights));
  const Tensor y = feed_forward(x, {.up = layer(hidden, dim),
                                    .gate = is_gated ? layer(hidden, dim) : LinearWeights(),
                                    .down = layer(dim, hidden),
                                    .activation = is_gated ? Activation::silu : Activation::gelu,
                                    .residual = x});
  const Gradients gradients = backward(sum(sin(y)), trained);
  std::vector<Tensor> parts{reshape(detach(y), {-1})};
  for (const Tensor& each : trained) parts.push_back(reshape(gradients[each], {-1}));
  return concat(parts, 0);
}

TEST_CASE(
    "each engine's epilogues give the composition's values, with the same bits on any threads") {
  const Dim rows = GENERATE(2, 30, 300);
  const bool is_gated = GENERATE(false, true);
  const DType weights = GENERATE(DType::f32, DType::f64, DType::bf16, DType::f16);
  for (const bool blas_only : {false, true}) {
    CAPTURE(rows, is_gated, weights, blas_only);
    const UseSettings settings({.threads = 1, .blas_only = blas_only});
    Tensor fused;
    // The activation and the residual go forward, and the derivative backward.
    CHECK(count_path(Path::epilogue,
                     [&] { fused = feed_forward_results(rows, is_gated, weights); }) == 3);
    set_threads(uneven_threads);
    CHECK(same_bits(feed_forward_results(rows, is_gated, weights), fused));
    const NoFusion composed;
    CHECK_CLOSE(fused, feed_forward_results(rows, is_gated, weights),
                weights == DType::f64 ? 1e-11 : 1e-4);
  }
}

TEST_CASE("a feed-forward layer keeps one hidden tensor for backward, or two with a gate") {
  const bool glu = GENERATE(false, true);
  const nn::FeedForward layer(nn::Scope::root(), 4, 1024, {.glu = glu});
  const Tensor x = normal(Key(1), {64, 4});
  const Dim before = memory_stats().live_bytes;
  const Tensor y = layer(x, nn::Pass::training(Key(2)));
  CHECK((memory_stats().live_bytes - before) / (Dim{64} * 1024 * 4) == (glu ? 2 : 1));
}

TEST_CASE("a feed-forward layer's kept graph gives the same gradients twice") {
  const nn::FeedForward layer(nn::Scope::root(), 8, 24, {.glu = true});
  const Tensor x = variable(normal(Key(1), {9, 8}));
  const Tensor loss = sum(square(layer.add_to(x, x, nn::Pass::inference())));
  const Tensor first = backward(loss, {x}, {.keep_graph = true})[x];
  CHECK(same_bits(backward(loss, {x})[x], first));
}

TEST_CASE("feed_forward and glu refuse arguments that do not fit") {
  const Tensor x = zeros({2, 3});
  const LinearWeights up{zeros({5, 3})};
  const LinearWeights down{zeros({3, 5})};
  CHECK_REFUSED(feed_forward(x, {.up = down, .down = down}), "must end in 5");
  CHECK_REFUSED(feed_forward(x, {.up = up}), "not defined");
  CHECK_REFUSED(feed_forward(x, {.up = up, .gate = {zeros({4, 3})}, .down = down}),
                "the gate [2, 4]");
  CHECK_REFUSED(feed_forward(x, {.up = up, .gate = {.bias = zeros({5})}, .down = down}),
                "no weight");
  CHECK_REFUSED(feed_forward(x, {.up = up, .down = down, .residual = zeros({2, 4})}), "broadcast");
  CHECK_REFUSED(glu(x, zeros({3}), Activation::silu), "must have the input's shape");
}

}  // namespace
}  // namespace reel::test
