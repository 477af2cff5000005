#include <cmath>

#include "support/checks.hpp"

namespace reel::test {
namespace {

struct TwoVariables {
  const Tensor a = variable(f64({1, 2}));
  const Tensor b = variable(f64({3}));

  /// [3, 0] for a and [4] for b, whose norm is 5.
  Gradients both() const { return backward(sum(a * f64({3, 0})) + sum(4 * b), {a, b}); }
};

TEST_CASE_METHOD(TwoVariables, "a gradient is found by its tensor, not by the tensor's memory") {
  const Gradients g = both();
  CHECK(g.size() == 2);
  CHECK_CLOSE(g[Tensor(a)], f64({3, 0}), 0);
  CHECK_FALSE(g[a].requires_grad());
  CHECK_FALSE(g.contains(detach(a)));
  CHECK_FALSE(g.contains(Tensor()));
  CHECK_REFUSED(g[variable(a)], "there is no gradient");
  CHECK_REFUSED(g[0], "not by a number");
}

TEST_CASE_METHOD(TwoVariables, "adding gradients takes the union and changes no other value") {
  Gradients total = backward(sum(square(a)), {a});
  const Gradients copy = total;
  const Tensor handle = total[a];
  const Gradients other = both();
  total += other;
  total += other;
  CHECK_CLOSE(total[a], f64({8, 4}), 0);
  CHECK_CLOSE(total[b], f64({8}), 0);
  CHECK_CLOSE(copy[a], f64({2, 4}), 0);
  CHECK_CLOSE(handle, f64({2, 4}), 0);
  CHECK_CLOSE(other[b], f64({4}), 0);
  total += total;
  CHECK_CLOSE(total[b], f64({16}), 0);
}

TEST_CASE("gradients that start out as one tensor add up separately") {
  const Tensor a = variable(f64({1}));
  const Tensor b = variable(f64({1}));
  Gradients g = backward(a + b, {a, b});
  backward(5 * a, {a}, {.into = &g});
  CHECK_CLOSE(g[a], f64({6}), 0);
  CHECK_CLOSE(g[b], f64({1}), 0);
}

TEST_CASE_METHOD(TwoVariables, "a factor applies to what is there, not to what comes later") {
  Gradients g = both();
  g *= -0.5;
  CHECK_CLOSE(norm(g), f64({2.5}, {}), 1e-15);
  Gradients added = g;
  added += both();
  CHECK_CLOSE(added[b], f64({2}), 0);
  Gradients continued = g;
  backward(sum(b), {b}, {.into = &continued});
  CHECK_CLOSE(continued[a], f64({-1.5, 0}), 0);
  CHECK_CLOSE(continued[b], f64({-1}), 0);
  g.set(b, f64({7}));
  CHECK_CLOSE(g[a], f64({-1.5, 0}), 0);
  CHECK_CLOSE(g[b], f64({7}), 0);
  CHECK_REFUSED(g.set(b, f32({7})), "must match its tensor");
}

TEST_CASE_METHOD(TwoVariables, "clip_norm scales down only, and returns the norm from before") {
  Gradients g = both();
  CHECK_CLOSE(clip_norm(g, 10), f64({5}, {}), 0);
  CHECK_CLOSE(g[b], f64({4}), 0);
  CHECK_CLOSE(clip_norm(g, 1), f64({5}, {}), 0);
  CHECK_CLOSE(g[b], f64({4 / (5 + 1e-6)}), 1e-15);
  CHECK_CLOSE(norm(g), f64({5 / (5 + 1e-6)}, {}), 1e-15);
  g.set(a, f64({0, 0}));
  CHECK_CLOSE(norm(g), f64({0.8}, {}), 1e-6);
  CHECK_CLOSE(norm(Gradients()), f64({0}, {}), 0);
  CHECK_REFUSED(clip_norm(g, 0), "must be positive");
}

TEST_CASE("clipping f32 gradients does not overflow") {
  const Tensor x = variable(zeros({2}));
  for (const bool fused : {true, false}) {
    std::optional<NoFusion> composed;
    if (!fused) composed.emplace();
    Gradients g;
    g.set(x, f32({3e19, 4e19}));
    CHECK_CLOSE(clip_norm(g, 1), f64({5e19}, {}), 1e-7);
    CHECK_CLOSE(g[x], f32({0.6, 0.8}), 1e-7);
    g.set(x, 1 / f32({0, 1}));
    CHECK(std::isinf(clip_norm(g, 1).item<double>()));
  }
}

}  // namespace
}  // namespace reel::test
