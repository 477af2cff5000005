// The vector kernels against the C library, over the whole range of each dtype.
#include <cmath>

#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

struct Function {
  const char* name;
  Tensor (*op)(const Tensor&, Where);
  double (*exact)(double);
  /// An error is measured against the result plus this, for a function that passes through 0.
  double floor = 0;
};

double exact_sigmoid(double x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}

const Function functions[] = {
    {"exp", exp, [](double x) { return std::exp(x); }},
    {"log", log, [](double x) { return std::log(x); }},
    {"log1p", log1p, [](double x) { return std::log1p(x); }},
    {"sqrt", sqrt, [](double x) { return std::sqrt(x); }},
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }},
    {"sin", sin, [](double x) { return std::sin(x); }, 1},
    {"cos", cos, [](double x) { return std::cos(x); }, 1},
    {"erf", erf, [](double x) { return std::erf(x); }},
    {"tanh", tanh, [](double x) { return std::tanh(x); }},
    {"sigmoid", sigmoid, exact_sigmoid},
    {"relu", relu, [](double x) { return x < 0 ? 0 : x; }},
};

Tensor arguments(DType dtype) {
  const Tensor magnitudes = exp(linspace(-80, 80, 1001, in_f64));
  const Tensor special = f64({0, 1, -1, 1e-40, 88.5, 709.5, infinity, -infinity, std::nan("")});
  return cast(concat({magnitudes, -magnitudes, linspace(-12, 12, 1001, in_f64), special}, 0),
              dtype);
}

template <class Real>
void check_accuracy(const Function& function) {
  using Limits = std::numeric_limits<Real>;
  const Tensor x = arguments(dtype_of<Real>());
  const Tensor y = function.op(x, {});
  const std::vector<double> given = x.to_vector<double>();
  const std::vector<double> got = y.to_vector<double>();
  for (std::size_t i = 0; i < given.size(); ++i) {
    const double want = static_cast<Real>(function.exact(given[i]));
    // A result near the subnormal range may be flushed to 0.
    const double allowed =
        8 * Limits::epsilon() * (std::abs(want) + function.floor) + 4 * Limits::min();
    const bool is_right = std::isfinite(want)
                              ? std::abs(got[i] - want) <= allowed
                              : got[i] == want || (std::isnan(want) && std::isnan(got[i]));
    if (is_right) continue;
    FAIL_CHECK(function.name << "(" << given[i] << ") in " << x.dtype() << " is " << got[i]
                             << ", off by " << got[i] - want);
    return;
  }
  SUCCEED();
}

TEST_CASE("functions are accurate to a few units in the last place, and keep NaN and infinity") {
  for (const std::string& target : detail::vector_targets()) {
    CAPTURE(target);
    const UseSettings settings({.vector_target = target});
    for (const Function& function : functions) {
      check_accuracy<float>(function);
      check_accuracy<double>(function);
    }
  }
}

TEST_CASE("NaN wins in extremes and rankings, wherever it lies") {
  for (const std::string& target : detail::vector_targets()) {
    const UseSettings settings({.vector_target = target});
    for (const Dim place : {0, 17, 36}) {
      CAPTURE(target, place);
      const Tensor x = normal(Key(0), {37});
      assign(select(x, 0, place), std::nan(""));
      for (const Tensor& y : {maximum(x, 9), maximum(9, x), minimum(x, -9), minimum(-9, x),
                              clamp(x, 0, 1), gelu(x), silu(x), softplus(x), relu_squared(x)}) {
        CHECK(same_bits(is_nan(y), is_nan(x)));
      }
      const Tensor columns = stack({x, x}, 1);
      for (const Tensor& y : {max(x), min(x), max(columns, 0), min(columns, 0), softmax(x),
                              cross_entropy(x, i64({1}, {}))}) {
        CHECK(all(is_nan(y)).item<bool>());
      }
      CHECK(argmax(x).item<Dim>() == place);
    }
  }
}

TEST_CASE("attention passes on a NaN in a key that is seen") {
  const Tensor q = normal(Key(0), {1, 3, 4});
  const Tensor k = clone(q);
  assign(select(k, 1, 1), std::nan(""));
  const Tensor spoilt = any(is_nan(attention(q, k, q, {.causal = true})), {0, 2});
  CHECK(spoilt.to_vector<bool>() == std::vector{false, true, true});
}

}  // namespace
}  // namespace reel::test
