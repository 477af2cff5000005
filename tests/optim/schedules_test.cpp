#include <cmath>

#include "support/checks.hpp"

using namespace reel;
using namespace reel::test;

namespace {

Tensor factors(double (*schedule)(Dim, const optim::DecayOptions&, Where),
               const optim::DecayOptions& options, Dim count) {
  std::vector<double> values(count);
  for (Dim step = 0; step < count; ++step) values[step] = schedule(step, options, {});
  return f64(values);
}

}  // namespace

TEST_CASE("the cosine schedule warms up, falls to its floor and stays there") {
  CHECK_CLOSE(factors(optim::cosine_schedule, {.steps = 4}, 6),
              f64({1, 0.8535533906, 0.5, 0.1464466094, 0, 0}), 1e-10);
  CHECK_CLOSE(factors(optim::cosine_schedule, {.steps = 5, .warmup = 2, .floor = 0.2}, 7),
              f64({0.5, 1, 1, 0.8, 0.4, 0.2, 0.2}), 1e-15);
}

TEST_CASE("the linear schedule warms up, falls to its floor and stays there") {
  CHECK_CLOSE(factors(optim::linear_schedule, {.steps = 6, .warmup = 2, .floor = 0.2}, 8),
              f64({0.5, 1, 1, 0.8, 0.6, 0.4, 0.2, 0.2}), 1e-15);
  CHECK_CLOSE(factors(optim::linear_schedule, {.steps = 2, .warmup = 2}, 3), f64({0.5, 1, 0}), 0);
}

TEST_CASE("the inverse square root schedule gives the rates of Attention Is All You Need") {
  const auto rate = [](Dim step) {
    return optim::inverse_sqrt_schedule(step - 1, 4000) / std::sqrt(512.0 * 4000);
  };
  CHECK(std::abs(rate(1) / 1.746928e-7 - 1) < 1e-6);
  CHECK(std::abs(rate(4000) / 6.987712e-4 - 1) < 1e-6);
  CHECK(std::abs(rate(100'000) / 1.397542e-4 - 1) < 1e-6);
}

TEST_CASE("a schedule refuses arguments that make no sense") {
  CHECK_REFUSED(optim::cosine_schedule(-1, {.steps = 4}), "the step must be at least 0");
  CHECK_REFUSED(optim::cosine_schedule(0, {}), "cosine_schedule: steps must be positive");
  CHECK_REFUSED(optim::linear_schedule(0, {.steps = 4, .warmup = -1}), "warmup must be");
  CHECK_REFUSED(optim::linear_schedule(0, {.steps = 4, .floor = 2}), "floor is a factor");
  CHECK_REFUSED(optim::inverse_sqrt_schedule(-1, 10), "the step must be at least 0");
  CHECK_REFUSED(optim::inverse_sqrt_schedule(0, 0), "warmup must be positive");
}

TEST_CASE("a run shorter than its warm-up ends while still warming up") {
  CHECK_CLOSE(factors(optim::cosine_schedule, {.steps = 2, .warmup = 4, .floor = 0.1}, 4),
              f64({0.25, 0.5, 0.1, 0.1}), 0);
}
