#include "reel/ops/logic.hpp"

#include <limits>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

Tensor compare(const char* name, Compare op, const Operand& a, const Operand& b) {
  const Frame frame(name, Access::where(a));
  const Operands in(a, b);
  Tensor y = allocate(in.shape, {DType::boolean, in.a.device()});
  backend(y).compare(op, view(in.a, in.shape), view(in.b, in.shape), view(y));
  return record_constant(frame, std::move(y), {in.a, in.b});
}

Tensor combine(const char* name, Binary op, const Operand& a, const Operand& b) {
  const Frame frame(name, Access::where(a));
  const Operands in(a, b);
  require_dtype(in.a, DType::boolean, "the operands");
  Tensor y = allocate(in.shape, in.a.options());
  backend(y).binary(op, view(in.a, in.shape), view(in.b, in.shape), view(y));
  return record_constant(frame, std::move(y), {in.a, in.b});
}

/// Column less row, for each element of the matrices of x.
Tensor diagonals(const Tensor& x) {
  require_rank(x, 2);
  return arange(0, x.size(-1), x.device()) - unsqueeze(arange(0, x.size(-2), x.device()), 1);
}

}  // namespace

Tensor operator==(const Operand& a, const Operand& b) {
  return compare("equal", Compare::equal, a, b);
}
Tensor operator!=(const Operand& a, const Operand& b) {
  return compare("not_equal", Compare::not_equal, a, b);
}
Tensor operator<(const Operand& a, const Operand& b) {
  return compare("less", Compare::less, a, b);
}
Tensor operator<=(const Operand& a, const Operand& b) {
  return compare("less_equal", Compare::less_equal, a, b);
}
Tensor operator>(const Operand& a, const Operand& b) {
  return compare("greater", Compare::less, b, a);
}
Tensor operator>=(const Operand& a, const Operand& b) {
  return compare("greater_equal", Compare::less_equal, b, a);
}

Tensor operator&(const Operand& a, const Operand& b) {
  return combine("and", Binary::minimum, a, b);
}
Tensor operator|(const Operand& a, const Operand& b) {
  return combine("or", Binary::maximum, a, b);
}

Tensor operator^(const Operand& a, const Operand& b) {
  const Frame frame("xor", Access::where(a));
  const Operands in(a, b);
  require_dtype(in.a, DType::boolean, "the operands");
  return in.a != in.b;
}

Tensor operator~(const Operand& x) {
  const Frame frame("not", Access::where(x));
  return x ^ true;
}

Tensor is_nan(const Tensor& x, Where where) {
  const Frame frame("is_nan", where);
  return compare("not_equal", Compare::not_equal, x, x);
}

Tensor is_finite(const Tensor& x, Where where) {
  const Frame frame("is_finite", where);
  if (!is_floating(x.dtype())) return ones(x.shape(), {DType::boolean, x.device()});
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return (x > -infinity) & (x < infinity);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  const Frame frame("where", Access::where(a));
  const Operands in(a, b);
  require_dtype(condition, DType::boolean, "the condition");
  require_same_device(condition, in.a, "the condition");
  const Shape shape = broadcast_shapes(condition.shape(), in.shape);
  Tensor y = allocate(shape, in.a.options());
  backend(y).select(view(condition, shape), view(in.a, shape), view(in.b, shape), view(y));
  return record(frame, std::move(y), {.inputs = {in.a, in.b, condition}, .saved = {condition}},
                [](Backward& b) {
                  if (b.needs(0)) b.set(0, where(b.saved(0), b.grad(), 0));
                  if (b.needs(1)) b.set(1, where(b.saved(0), 0, b.grad()));
                });
}

Tensor tril(const Tensor& x, Dim diagonal, Where where) {
  const Frame frame("tril", where);
  return reel::where(diagonals(x) <= diagonal, x, 0);
}

Tensor triu(const Tensor& x, Dim diagonal, Where where) {
  const Frame frame("triu", where);
  return reel::where(diagonals(x) >= diagonal, x, 0);
}

}  // namespace reel
