#include <cmath>
#include <optional>

#include "cpu/paths.hpp"
#include "cpu/settings.hpp"
#include "optim/helpers.hpp"

using namespace reel;
using namespace reel::test;
using detail::Path;
using detail::times_taken;

namespace {

/// The parameter and its state after three steps, of which the first is not clipped.
template <class Rule>
NamedTensors three_steps(Dim size) {
  const Tensor p = variable(normal(Key(1), {size}));
  Rule optimizer(named(p), {.learning_rate = 0.1, .weight_decay = 0.1});
  for (Dim step = 0; step < 3; ++step) {
    // Kept apart from 0, where the least change of rounding would turn a step round.
    Gradients gradients = gradient_of(p, sign(p) * (1 + uniform(Key(2).fold(step), {size})));
    if (step > 0) clip_norm(gradients, 0.5);
    optimizer.step(gradients);
  }
  NamedTensors result = optimizer.state();
  result.add({"p", p});
  return result;
}

}  // namespace

TEMPLATE_TEST_CASE("the one-pass kernel agrees with the composition on every vector target", "",
                   optim::Adam, optim::AdamW) {
  const Dim size = GENERATE(1, 37, 150'001);
  const Dim before = times_taken(Path::adam);
  const NamedTensors composed = [&] {
    const NoFusion no_fusion;
    return three_steps<TestType>(size);
  }();
  CHECK(times_taken(Path::adam) == before);

  for (const std::string& target : detail::vector_targets()) {
    detail::force_vector_target(target);
    const Dim calls = times_taken(Path::adam);
    const NamedTensors fused = three_steps<TestType>(size);
    CHECK(times_taken(Path::adam) == calls + 3);
    for (const NamedTensor& entry : fused) {
      CAPTURE(target, size, entry.name);
      CHECK_CLOSE(entry.tensor, composed.at(entry.name), 1e-6);
    }
  }
  detail::force_vector_target("");
}

TEST_CASE("AdamW gives the same bits on 1, 2 and 3 threads") {
  const Dim usual = threads();
  set_threads(1);
  const Tensor alone = three_steps<optim::AdamW>(300'007).at("p");
  for (const Dim count : {2, 3}) {
    set_threads(count);
    CHECK(same_bits(three_steps<optim::AdamW>(300'007).at("p"), alone));
  }
  set_threads(usual);
}

TEST_CASE("fading state reaches 0 instead of staying subnormal") {
  std::optional<NoFusion> no_fusion;
  if (GENERATE(false, true)) no_fusion.emplace();
  const Tensor p = variable(ones({1, 1}));
  const auto check_fades = [&](optim::Optimizer&& optimizer) {
    const NamedTensors buffers = optimizer.state().matching("p.m*");
    REQUIRE_FALSE(buffers.empty());
    for (const NamedTensor& buffer : buffers) assign(buffer.tensor, 0.1);
    Dim subnormal = 0;
    for (int step = 0; step < 900; ++step) {
      optimizer.step(gradient_of(p, zeros({1, 1})));
      for (const NamedTensor& buffer : buffers) {
        subnormal += std::fpclassify(buffer.tensor.item<float>()) == FP_SUBNORMAL ? 1 : 0;
      }
    }
    CHECK(subnormal == 0);
    for (const NamedTensor& buffer : buffers) CHECK(buffer.tensor.item<float>() == 0);
  };
  check_fades(optim::Adam(named(p), {.beta2 = 0.9}));
  check_fades(optim::SGD(named(p), {.momentum = 0.9}));
  check_fades(optim::RMSprop(named(p), {.alpha = 0.9, .momentum = 0.9}));
  check_fades(optim::Muon(named(p), {.momentum = 0.9}));

  // The caller's own arithmetic still has subnormal numbers.
  const volatile float least_normal = std::numeric_limits<float>::min();
  CHECK(std::fpclassify(least_normal / 2) == FP_SUBNORMAL);
}
