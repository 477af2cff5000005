#include <algorithm>
#include <memory>
#include <optional>

#include "optim/helpers.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const NamedTensors&)>;

template <class Rule, class Options>
MakeOptimizer maker(const Options& options) {
  return [options](const NamedTensors& parameters) {
    return std::make_unique<Rule>(parameters, options);
  };
}

/// Each branch of each rule that shares the descent kernel.
std::vector<MakeOptimizer> descent_rules() {
  using namespace optim;
  return {maker<SGD>(SGDOptions{}),
          maker<SGD>(SGDOptions{.momentum = 0.9, .weight_decay = 0.1}),
          maker<SGD>(SGDOptions{.momentum = 0.9, .nesterov = true}),
          maker<RMSprop>(RMSpropOptions{}),
          maker<RMSprop>(RMSpropOptions{.momentum = 0.8, .weight_decay = 0.1}),
          maker<Adagrad>(AdagradOptions{.weight_decay = 0.1}),
          maker<Muon>(MuonOptions{}),
          maker<Muon>(MuonOptions{.nesterov = false, .iterations = 0})};
}

TEST_CASE("a step in place has the bits of its composition") {
  for (const MakeOptimizer& make : descent_rules()) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      // The search for anomalies takes the composition, and leaves the other ops fused.
      const auto trained = [&](bool is_composed) {
        std::optional<DetectAnomalies> composed;
        if (is_composed) composed.emplace();
        const Tensor x = variable(normal(Key(0), {13, 7}, {.dtype = dtype}));
        const auto optimizer = make(named(x));
        // Some of the gradients and their squares are subnormal.
        const Tensor sizes = exp(linspace(-100, 0, 7, x.options()));
        for (Dim step = 0; step < 3; ++step) {
          Gradients gradients =
              gradient_of(x, sizes * normal(Key(1).fold(step), x.shape(), x.options()));
          if (step > 0) clip_norm(gradients, 0.5);
          CHECK(count_path(Path::descend, [&] { optimizer->step(gradients, 0.7); }) ==
                (is_composed ? 0 : 1));
        }
        std::vector<Tensor> values{detach(x)};
        for (const NamedTensor& entry : optimizer->state()) values.push_back(entry.tensor);
        return values;
      };
      for (const std::string& target : detail::vector_targets()) {
        CAPTURE(dtype, target);
        const UseSettings settings({.vector_target = target});
        CHECK(std::ranges::equal(trained(false), trained(true), same_bits));
      }
    }
  }
}

TEST_CASE("a step copies no parameter and no state") {
  const UseSettings settings({.threads = 1});
  constexpr Dim count = 40;
  constexpr Dim bytes = count * 32 * 32 * sizeof(float);
  for (const MakeOptimizer& make : descent_rules()) {
    NamedTensors parameters;
    Gradients gradients;
    for (Dim i = 0; i < count; ++i) {
      const Tensor x = variable(normal(Key(i), {32, 32}));
      parameters.add({std::to_string(i), x});
      gradients.set(x, ones_like(x));
    }
    const auto optimizer = make(parameters);
    optimizer->step(gradients);
    release_cached_memory();
    optimizer->step(gradients);
    // Muon holds the direction of each matrix, and works on one more.
    const bool is_muon = dynamic_cast<optim::Muon*>(optimizer.get()) != nullptr;
    CHECK(memory_stats().peak_bytes - memory_stats().live_bytes <
          (is_muon ? bytes * 3 / 2 : bytes / count));
  }
}

}  // namespace
}  // namespace reel::test
