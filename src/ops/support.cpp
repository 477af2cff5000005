#include "ops/support.hpp"

#include <algorithm>

#include "reel/ops/factories.hpp"

namespace reel::detail {

void require_floating(const Tensor& x, const char* role) {
  require(is_floating(x.dtype()), "{} must be floating, not {}; cast it first", role, x.dtype());
  require_numeric(x);
}

void require_numeric(const Tensor& x) {
  if (is_storage_only(x.dtype())) refuse_storage_only(x.dtype());
  require(x.dtype() != DType::boolean, "bool tensors have no arithmetic; cast them first");
}

void require_dtype(const Tensor& x, DType dtype, const char* role) {
  require(x.dtype() == dtype, "{} must be {}, not {}", role, dtype, x.dtype());
}

void require_rank(const Tensor& x, Dim at_least, const char* role) {
  require(x.rank() >= at_least, "{} {} must have at least {} {}", role, x.shape(), at_least,
          at_least == 1 ? "axis" : "axes");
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
  return x.defined() && is_storage_only(x.dtype()) ? untracked_copy(x, compute_dtype(x.dtype()))
                                                   : x;
}

Tensor tensor_of(const Operand& operand, const TensorOptions& options) {
  const Tensor* tensor = Access::tensor(operand);
  return tensor != nullptr ? *tensor : full({}, Access::number(operand), options);
}

namespace {

Tensor number_among(const Operand& a, const Operand& b) {
  const Tensor* first = Access::tensor(a);
  const Tensor* second = Access::tensor(b);
  require(first != nullptr || second != nullptr, "at least one operand must be a tensor");
  if (first == nullptr) return tensor_of(a, second->options());
  return second == nullptr ? tensor_of(b, first->options()) : Tensor();
}

}  // namespace

Operands::Operands(const Operand& first, const Operand& second)
    : number_(number_among(first, second)),
      a(Access::tensor(first) != nullptr ? *Access::tensor(first) : number_),
      b(Access::tensor(second) != nullptr ? *Access::tensor(second) : number_),
      shape(a.shape() == b.shape() ? a.shape() : broadcast_shapes(a.shape(), b.shape())) {
  require_same_kind(b, a, "the second operand");
}

}  // namespace reel::detail
