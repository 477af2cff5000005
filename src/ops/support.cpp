#include "ops/support.hpp"

#include <algorithm>

#include "reel/ops/factories.hpp"

namespace reel::detail {

void require_floating(const Tensor& x, const char* role) {
  require(is_floating(x.dtype()), "{} must be floating, not {}; cast it first", role, x.dtype());
  require_numeric(x);
}

void require_numeric(const Tensor& x) {
  if (x.dtype() == DType::bf16) refuse_bf16();
  require(x.dtype() != DType::boolean, "bool tensors have no arithmetic; cast them first");
}

void require_dtype(const Tensor& x, DType dtype, const char* role) {
  require(x.dtype() == dtype, "{} must be {}, not {}", role, dtype, x.dtype());
}

void require_rank(const Tensor& x, Dim at_least, const char* role) {
  require(x.rank() >= at_least, "{} {} must have at least {} {}", role, x.shape(), at_least,
          at_least == 1 ? "axis" : "axes");
}

void require_probability(double p, const char* role) {
  require(p >= 0 && p <= 1, "{} must be in [0, 1], not {}", role, p);
}

void require_same_device(const Tensor& x, const Tensor& other, const char* role) {
  if (!x.defined()) return;
  require(x.device() == other.device(), "{} is on {}, but must be on {}; use to_device", role,
          x.device(), other.device());
}

void require_same_kind(const Tensor& x, const Tensor& other, const char* role) {
  if (!x.defined()) return;
  require(x.dtype() == other.dtype(), "{} is {}, but must be {} to match; cast it first", role,
          x.dtype(), other.dtype());
  require_same_device(x, other, role);
}

void require_indices(const Tensor& indices, Dim limit, const char* role,
                     std::optional<Dim> ignored) {
  require_dtype(indices, DType::i64, role);
  if (const auto outside = backend(indices).first_outside(view(indices), limit, ignored)) {
    refuse("{} must be in [0, {}), but one is {}", role, limit, *outside);
  }
}

Shape broadcast_batches(const Shape& a, const Shape& b, Dim own_axes) {
  for (Dim axis = -std::min(a.size(), b.size()); axis < -own_axes; ++axis) {
    require(a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1,
            "shapes {} and {} do not broadcast before their last {} axes", a, b, own_axes);
  }
  return broadcast_shapes(a.first(-own_axes), b.first(-own_axes));
}

Tensor widened(const Tensor& x) {
  return x.defined() && x.dtype() == DType::bf16 ? copied(x, DType::f32) : x;
}

Tensor tensor_of(const Operand& operand, const TensorOptions& options) {
  const Tensor* tensor = Access::tensor(operand);
  return tensor != nullptr ? *tensor : full({}, Access::number(operand), options);
}

Operands operands(const Operand& a, const Operand& b) {
  const Tensor* model = Access::tensor(a) != nullptr ? Access::tensor(a) : Access::tensor(b);
  require(model != nullptr, "at least one operand must be a tensor");
  const TensorOptions options = model->options();
  Operands both{tensor_of(a, options), tensor_of(b, options), {}};
  both.shape = broadcast_shapes(both.a.shape(), both.b.shape());
  require_same_kind(both.b, both.a, "the second operand");
  return both;
}

}  // namespace reel::detail
