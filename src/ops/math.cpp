#include "reel/ops/math.hpp"

#include <numbers>

#include "ops/formulas.hpp"
#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"

namespace reel {

using namespace detail;

namespace {

Tensor compute(Unary op, const Tensor& x, double parameter = 0) {
  if (op == Unary::abs || op == Unary::sign) {
    require_numeric(x);
  } else {
    require_floating(x);
  }
  Tensor y = allocate_like(x);
  backend(x).unary(op, view(x), parameter, view(y));
  return y;
}

/// An op whose derivative is `slope(x)`.
template <class Slope>
Tensor with_slope_of_input(const char* name, Unary op, const Tensor& x, Where where, Slope slope) {
  const Frame frame(name, where);
  return record(frame, compute(op, x), {.inputs = {x}, .saved = {x}},
                [slope](Backward& b) { b.set(0, b.grad() * slope(b.saved(0))); });
}

/// An op whose derivative is `slope(y)`, for its result y.
template <class Slope>
Tensor with_slope_of_output(const char* name, Unary op, const Tensor& x, Where where, Slope slope) {
  const Frame frame(name, where);
  return record(frame, compute(op, x), {.inputs = {x}, .save_output = true},
                [slope](Backward& b) { b.set(0, b.grad() * slope(b.output())); });
}

Tensor to_whole_number(const char* name, Formula rounding, const Tensor& x, Where where) {
  const Frame frame(name, where);
  require_numeric(x);
  return record_constant(
      frame, is_floating(x.dtype()) ? formula(rounding, {alias(x)}) : untracked_copy(x, x.dtype()),
      {alias(x)});
}

}  // namespace

Tensor abs(const Tensor& x, Where where) {
  return with_slope_of_input("abs", Unary::abs, x, where, [](const Tensor& x) { return sign(x); });
}

Tensor sign(const Tensor& x, Where where) {
  const Frame frame("sign", where);
  return record_constant(frame, compute(Unary::sign, x), {alias(x)});
}

Tensor square(const Tensor& x, Where where) {
  const Frame frame("square", where);
  return x * x;
}

Tensor exp(const Tensor& x, Where where) {
  return with_slope_of_output("exp", Unary::exp, x, where, [](const Tensor& y) { return y; });
}

Tensor log(const Tensor& x, Where where) {
  const Frame frame("log", where);
  return record(frame, compute(Unary::log, x), {.inputs = {x}, .saved = {x}},
                [](Backward& b) { b.set(0, b.grad() / b.saved(0)); });
}

Tensor log1p(const Tensor& x, Where where) {
  return with_slope_of_input("log1p", Unary::log1p, x, where,
                             [](const Tensor& x) { return 1 / (1 + x); });
}

Tensor sqrt(const Tensor& x, Where where) {
  return with_slope_of_output("sqrt", Unary::sqrt, x, where,
                              [](const Tensor& y) { return 0.5 / y; });
}

Tensor rsqrt(const Tensor& x, Where where) {
  return with_slope_of_output("rsqrt", Unary::rsqrt, x, where,
                              [](const Tensor& y) { return -0.5 * y * square(y); });
}

Tensor pow(const Tensor& x, double exponent, Where where) {
  const Frame frame("pow", where);
  return record(frame, compute(Unary::pow, x, exponent), {.inputs = {x}, .saved = {x}},
                [exponent](Backward& b) {
                  // For exponent 0, the usual power of -1 would give 0 * inf at x = 0.
                  b.set(0, b.grad() * exponent * pow(b.saved(0), exponent == 0 ? 0 : exponent - 1));
                });
}

Tensor sin(const Tensor& x, Where where) {
  return with_slope_of_input("sin", Unary::sin, x, where, [](const Tensor& x) { return cos(x); });
}

Tensor cos(const Tensor& x, Where where) {
  return with_slope_of_input("cos", Unary::cos, x, where, [](const Tensor& x) { return -sin(x); });
}

Tensor erf(const Tensor& x, Where where) {
  return with_slope_of_input("erf", Unary::erf, x, where, [](const Tensor& x) {
    return 2 * std::numbers::inv_sqrtpi * exp(-square(x));
  });
}

Tensor tanh(const Tensor& x, Where where) {
  return with_slope_of_output("tanh", Unary::tanh, x, where,
                              [](const Tensor& y) { return 1 - square(y); });
}

Tensor sigmoid(const Tensor& x, Where where) {
  return with_slope_of_output("sigmoid", Unary::sigmoid, x, where,
                              [](const Tensor& y) { return y * (1 - y); });
}

Tensor floor(const Tensor& x, Where where) {
  return to_whole_number("floor", Formula::floor, x, where);
}

Tensor ceil(const Tensor& x, Where where) {
  return to_whole_number("ceil", Formula::ceil, x, where);
}

Tensor round(const Tensor& x, Where where) {
  return to_whole_number("round", Formula::round, x, where);
}

Tensor trunc(const Tensor& x, Where where) {
  return to_whole_number("trunc", Formula::trunc, x, where);
}

}  // namespace reel
