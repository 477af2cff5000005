#include "reel/ops/arithmetic.hpp"

#include "ops/formulas.hpp"
#include "ops/support.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"

namespace reel {

using namespace detail;

namespace {

Tensor compute(Binary op, const Operands& in) {
  require_numeric(in.a);
  Tensor y = allocate(in.shape, in.a.options());
  backend(y).binary(op, view(in.a, in.shape), view(in.b, in.shape), view(y));
  return y;
}

Tensor divide_down(Binary op, const Operands& in) {
  require_numeric(in.a);
  require(is_floating(in.b.dtype()) || !any(in.b == 0).item<bool>(),
          "an integer cannot be divided by 0");
  return compute(op, in);
}

Tensor extreme(const Frame& frame, Binary op, const Operands& in) {
  return record(
      frame, compute(op, in), {.inputs = {in.a, in.b}, .saved = {in.a, in.b}}, [op](Backward& b) {
        const Tensor share = where(b.saved(0) == b.saved(1), b.grad() / 2, b.grad());
        for (const Dim input : {0, 1}) {
          if (!b.needs(input)) continue;
          const Tensor own = b.saved(input);
          const Tensor other = b.saved(1 - input);
          b.set(input, where(op == Binary::maximum ? own < other : own > other, 0, share));
        }
      });
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) {
  const Frame frame("add", Access::where(a));
  const Operands in(a, b);
  Tensor y = compute(Binary::add, in);
  if (!in.are_watched()) return y;
  return record(frame, std::move(y), {.inputs = {in.a, in.b}}, [](Backward& b) {
    b.set(0, b.grad());
    b.set(1, b.grad());
  });
}

Tensor operator-(const Operand& a, const Operand& b) {
  const Frame frame("subtract", Access::where(a));
  const Operands in(a, b);
  Tensor y = compute(Binary::subtract, in);
  if (!in.are_watched()) return y;
  return record(frame, std::move(y), {.inputs = {in.a, in.b}}, [](Backward& b) {
    b.set(0, b.grad());
    if (b.needs(1)) b.set(1, -b.grad());
  });
}

Tensor operator*(const Operand& a, const Operand& b) {
  const Frame frame("multiply", Access::where(a));
  const Operands in(a, b);
  Tensor y = compute(Binary::multiply, in);
  if (!in.are_watched()) return y;
  return record(frame, std::move(y),
                {.inputs = {in.a, in.b}, .saved = {saved_for(in.b, in.a), saved_for(in.a, in.b)}},
                [](Backward& b) {
                  if (b.needs(0)) b.set(0, b.grad() * b.saved(1));
                  if (b.needs(1)) b.set(1, b.grad() * b.saved(0));
                });
}

Tensor operator/(const Operand& a, const Operand& b) {
  const Frame frame("divide", Access::where(a));
  const Operands in(a, b);
  require_floating(in.a, "the operands");
  Tensor y = compute(Binary::divide, in);
  if (!in.are_watched()) return y;
  return record(frame, std::move(y),
                {.inputs = {in.a, in.b}, .saved = {in.b}, .save_output = is_tracked(in.b)},
                [](Backward& b) {
                  const Tensor over_divisor = b.grad() / b.saved(0);
                  b.set(0, over_divisor);
                  if (b.needs(1)) b.set(1, -(over_divisor * b.output()));
                });
}

Tensor operator-(const Operand& x) {
  const Frame frame("negate", Access::where(x));
  if (const Tensor* tensor = Access::tensor(x)) require_numeric(*tensor);
  const Operands in(x, -1);
  return record(frame, compute(Binary::multiply, in), {.inputs = {in.a}},
                [](Backward& b) { b.set(0, -b.grad()); });
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const Frame frame("floor_divide", Access::where(a));
  const Operands in(a, b);
  return record_constant(frame, divide_down(Binary::floor_divide, in), {alias(in.a), alias(in.b)});
}

Tensor remainder(const Operand& a, const Operand& b) {
  const Frame frame("remainder", Access::where(a));
  const Operands in(a, b);
  return record(frame, divide_down(Binary::remainder, in),
                {.inputs = {in.a, in.b}, .saved = {saved_for(in.b, in.a), saved_for(in.b, in.b)}},
                [](Backward& b) {
                  b.set(0, b.grad());
                  if (b.needs(1)) b.set(1, -b.grad() * floor_divide(b.saved(0), b.saved(1)));
                });
}

Tensor lerp(const Tensor& a, const Tensor& b, const Operand& weight) {
  const Frame frame("lerp", Access::where(weight));
  require_floating(a, "the operands");
  require_same_kind(b, a, "the second operand");
  const Tensor share = tensor_of(weight, a.options());
  require_same_kind(share, a, "the weight");
  return record(
      frame, formula(Formula::lerp, {alias(a), alias(b), alias(share)}),
      {.inputs = {a, b, share}, .saved = {saved_for(share, a), saved_for(share, b), share}},
      [](Backward& b) {
        if (b.needs(0)) b.set(0, b.grad() * (1 - b.saved(2)));
        if (b.needs(1)) b.set(1, b.grad() * b.saved(2));
        if (b.needs(2)) b.set(2, b.grad() * (b.saved(1) - b.saved(0)));
      });
}

Tensor maximum(const Operand& a, const Operand& b) {
  const Frame frame("maximum", Access::where(a));
  return extreme(frame, Binary::maximum, {a, b});
}

Tensor minimum(const Operand& a, const Operand& b) {
  const Frame frame("minimum", Access::where(a));
  return extreme(frame, Binary::minimum, {a, b});
}

Tensor clamp(const Tensor& x, Scalar low, Scalar high, Where where) {
  const Frame frame("clamp", where);
  require_numeric(x);
  require(low.as<double>() <= high.as<double>(), "the low bound {} is not at most the high one, {}",
          low.as<double>(), high.as<double>());
  const Tensor floor = full({}, low, x.options());
  const Tensor ceiling = full({}, high, x.options());
  return reel::where(x < floor, floor, reel::where(x > ceiling, ceiling, x));
}

}  // namespace reel
