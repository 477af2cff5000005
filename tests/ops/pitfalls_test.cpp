// Kinds of fault in gradients and precision that other frameworks have had.
#include <cmath>

#include "ops/evaluate.hpp"
#include "support/checks.hpp"

namespace reel::test {
namespace {

Tensor gradient_of(const Tensor& y, const Tensor& x, const Tensor& seed = {}) {
  return backward(y, {x}, {.seed = seed.defined() ? seed : ones_like(y)})[x];
}

/// Runs a check in both dtypes, fused and composed. Its argument converts to the dtype.
void in_every_way(const std::function<void(const std::function<Tensor(const Tensor&)>&)>& check) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    CAPTURE(dtype);
    const auto convert = [&](const Tensor& x) { return cast(x, dtype); };
    check(convert);
    INFO("composed");
    const NoFusion composed;
    check(convert);
  }
}

TEST_CASE("backward undoes the broadcasting of both factors") {
  const Tensor a = variable(f64({2, 3}, {2, 1}));
  const Tensor b = variable(f64({1, 10, 100}));
  const Gradients g = backward(a * b, {a, b}, {.seed = f64({1, 2, 3, 4, 5, 6}, {2, 3})});
  CHECK_CLOSE(g[a], f64({321, 654}, {2, 1}), 0);
  CHECK_CLOSE(g[b], f64({14, 19, 24}), 0);
}

TEST_CASE("a constant part does not shift the gradients of a concatenation") {
  const Tensor a = variable(f64({0}));
  const Tensor b = variable(f64({0, 0}));
  const Gradients g = backward(concat({a, f64({0, 0}), b}, 0), {a, b}, {f64({1, 2, 3, 4, 5})});
  CHECK_CLOSE(g[a], f64({1}), 0);
  CHECK_CLOSE(g[b], f64({4, 5}), 0);
}

TEST_CASE("kinks and ties have their stated gradients") {
  in_every_way([](const auto& convert) {
    const Tensor x = variable(convert(f64({-2, 0, 3})));
    CHECK_CLOSE(gradient_of(relu(x), x), f64({0, 0, 1}), 0);
    CHECK_CLOSE(gradient_of(abs(x), x), f64({-1, 0, 1}), 0);
    CHECK_CLOSE(gradient_of(leaky_relu(x, 0.25), x), f64({0.25, 0.25, 1}), 0);
    CHECK_CLOSE(gradient_of(maximum(x, 0), x), f64({0, 0.5, 1}), 0);
    CHECK_CLOSE(gradient_of(clamp(x, 0, 3), x), f64({0, 1, 1}), 0);
    CHECK_CLOSE(gradient_of(pow(x, 0), x), f64({0, 0, 0}), 0);
    const Tensor tied = variable(convert(f64({4, 1, 4, 4})));
    CHECK_CLOSE(gradient_of(max(tied), tied), f64({1, 0, 1, 1}) / 3, 1e-7);
  });
}

TEST_CASE("smooth functions have the right second derivative at 0") {
  in_every_way([](const auto& convert) {
    const Tensor x = variable(convert(f64({0})));
    const auto curvature = [&](const Tensor& y) {
      return gradient_of(backward(y, {x}, {.record = true})[x], x);
    };
    CHECK_CLOSE(curvature(softplus(x)), f64({0.25}), 1e-6);
    CHECK_CLOSE(curvature(silu(x)), f64({0.5}), 1e-6);
    CHECK_CLOSE(curvature(gelu(x)), f64({0.7978845608}), 1e-6);
    CHECK_CLOSE(curvature(pow(x, 2)), f64({2}), 0);
    CHECK_CLOSE(curvature(binary_cross_entropy(x, ones_like(x))), f64({0.25}), 1e-6);
  });
}

TEST_CASE("layer_norm is right for any strides, and for a large mean") {
  in_every_way([](const auto& convert) {
    for (const Layout layout : {Layout::contiguous, Layout::spaced_elements}) {
      for (const double offset : {0, 100000}) {
        const Tensor x = variable(lay_out(convert(f64({1, 2, 4}) + offset), layout));
        const Tensor y = layer_norm(x);
        const double tolerance = x.dtype() == DType::f64 ? 1e-9 : 1e-6;
        CHECK_CLOSE(y, f64({-1.069041531, -0.2672603829, 1.336301914}), tolerance);
        CHECK_CLOSE(gradient_of(y, x, convert(f64({1, 0, 0}))),
                    f64({0.2290822917, -0.3436200014, 0.1145377097}), tolerance);
      }
    }
  });
}

TEST_CASE("a product over no terms is zeros, stays on the tape and checks its shapes") {
  const Tensor a = variable(zeros({2, 0}));
  const Tensor b = variable(zeros({0, 3}));
  poison_memory_like(zeros({2, 3}));
  const Tensor y = matmul(a, b);
  CHECK_CLOSE(y, zeros({2, 3}), 0);
  const Gradients g = backward(sum(y), {a, b});
  CHECK(g[a].shape() == Shape{2, 0});
  CHECK(g[b].shape() == Shape{0, 3});
  CHECK_REFUSED(matmul(a, zeros({1, 3})), "[1, 3]");
}

TEST_CASE("a product takes a factor with stride 0") {
  const Tensor row = variable(f64({5, 6}, {1, 2}));
  const Tensor y = matmul(expand(row, {2, 2}), f64({1, 2, 3, 4}, {2, 2}));
  CHECK_CLOSE(y, f64({23, 34, 23, 34}, {2, 2}), 0);
  CHECK_CLOSE(gradient_of(y, row), f64({6, 14}, {1, 2}), 0);
}

TEST_CASE("a query that sees no key gives zeros and spoils no gradient") {
  in_every_way([](const auto& convert) {
    const auto column = [](double a, double b) { return f64({a, b}, {1, 2, 1}); };
    const Tensor q = variable(convert(column(1, 1)));
    const Tensor k = variable(convert(column(0, 0)));
    const Tensor v = variable(convert(column(2, 6)));
    for (const AttentionOptions& options :
         {AttentionOptions{.allow = column(1, 0) == 1}, {.bias = convert(column(0, -infinity))}}) {
      const Tensor y = attention(q, k, v, options);
      const Gradients g = backward(sum(y), {q, k, v});
      CHECK_CLOSE(y, column(4, 0), 1e-6);
      CHECK_CLOSE(g[q], column(0, 0), 1e-6);
      CHECK_CLOSE(g[k], column(-1, 1), 1e-6);
      CHECK_CLOSE(g[v], column(0.5, 0.5), 1e-6);
    }
  });
}

TEST_CASE("the mean loss with every target ignored is 0, and so is its gradient") {
  in_every_way([](const auto& convert) {
    const Tensor logits = variable(convert(f64({1, 2, 3, 5}, {2, 2})));
    const Tensor loss = cross_entropy(logits, i64({-100, -100}));
    CHECK_CLOSE(loss, zeros({}), 0);
    CHECK_CLOSE(gradient_of(loss, logits), zeros({2, 2}), 0);
  });
}

TEST_CASE("an ignored row of -inf has a zero gradient, with or without class weights") {
  const Tensor logits = variable(f64({-infinity, -infinity, 0, 0}, {2, 2}));
  for (const Tensor& weight : {Tensor(), f64({1, 1})}) {
    const Tensor loss =
        cross_entropy(logits, i64({-1, 1}), {.ignore_index = -1, .class_weight = weight});
    CHECK_CLOSE(backward(loss, {logits})[logits], f64({0, 0, 0.5, -0.5}, {2, 2}), 1e-15);
  }
}

TEST_CASE("logsumexp of a row of -inf has a zero gradient") {
  const Tensor x = variable(f64({-infinity, -infinity, 0, 0}, {2, 2}));
  const Tensor y = logsumexp(logsumexp(x, 1));
  CHECK_CLOSE(y, f64({std::log(2.0)}, {}), 1e-15);
  CHECK_CLOSE(gradient_of(y, x), f64({0, 0, 0.5, 0.5}, {2, 2}), 1e-15);
}

TEST_CASE("no activation overflows") {
  in_every_way([](const auto& convert) {
    for (const double far : {800.0, 1e20}) {
      const Tensor x = variable(convert(f64({-far, far})));
      CHECK_CLOSE(sigmoid(x), f64({0, 1}), 1e-30);
      CHECK_CLOSE(gradient_of(sigmoid(x), x), f64({0, 0}), 1e-30);
      CHECK_CLOSE(tanh(x), f64({-1, 1}), 0);
      CHECK_CLOSE(gradient_of(elu(x), x), f64({0, 1}), 1e-30);
      for (const auto activation : {softplus, silu, gelu, gelu_tanh}) {
        CHECK_CLOSE(activation(x, {}), convert(f64({0, far})), 1e-15);
        CHECK_CLOSE(gradient_of(activation(x, {}), x), f64({0, 1}), 1e-15);
      }
    }
  });
}

TEST_CASE("softmax as an activation has its full Jacobian") {
  const Tensor x = variable(f64({1, 2, 3}));
  CHECK_CLOSE(gradient_of(activate(x, Activation::softmax), x, f64({1, 0, 0})),
              f64({0.081925, -0.022033, -0.059892}), 1e-6);
}

TEST_CASE("the padding row of an embedding gets no gradient") {
  const Tensor table = variable(ones({3, 1}));
  const Tensor y = embedding(i64({0, 2, 0, 2}), table, {.padding_index = 0});
  CHECK_CLOSE(y, ones({4, 1}), 0);
  CHECK_CLOSE(gradient_of(y, table), f32({0, 0, 2}, {3, 1}), 0);
}

TEST_CASE("a long sum in f32 keeps its small terms") {
  CHECK_CLOSE(mean(full({1 << 24}, 0.1)), f64({0.1}, {}), 1e-6);
  CHECK_CLOSE(mean(full({1 << 20, 2}, 0.1), 0), f64({0.1, 0.1}), 1e-6);
  CHECK_CLOSE(var(f32({100001, 100002, 100004})), f64({7.0 / 3}, {}), 1e-5);
}

}  // namespace
}  // namespace reel::test
