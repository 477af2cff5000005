#include "reel/ops/products.hpp"

#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// A product with no more columns than this fills at most one vector, and its transpose is faster.
constexpr Dim widest_thin = 16;

/// [..., width] as [rows, width].
Shape matrix_shape(const Shape& shape) { return {shape.first(-1).numel(), shape[-1]}; }

/// Gives an input the product of two matrices as its gradient. Where there is a gradient
/// already, the product adds into it.
void set_product(Backward& b, Dim input, const Tensor& left, const Tensor& right) {
  if (const Tensor total = running_total(b, input); total.defined()) {
    const Tensor out = untracked_reshape(total, {left.shape()[0], right.shape()[1]});
    backend(out).matmul(view(left), view(right), view(out), true, precision());
  } else {
    b.set(input, reshape(matmul(left, right), b.input_shape(input)));
  }
}

void linear_backward(Backward& b) {
  const Tensor grad = reshape(b.grad(), matrix_shape(b.grad().shape()));
  // The addend is a bias, or has the result's shape.
  if (b.needs(2)) b.set(2, b.input_shape(2).size() == 1 ? sum(grad, 0) : b.grad());
  if (b.needs(1)) {
    const Tensor x = reshape(b.saved(0), matrix_shape(b.saved(0).shape()));
    if (x.size(1) <= widest_thin && grad.size(1) > widest_thin) {
      b.set(1, contiguous(transpose(matmul(transpose(x), grad))));
    } else {
      set_product(b, 1, transpose(grad), x);
    }
  }
  // Last, so that it is still in the cache for the next rule.
  if (!b.needs(0)) return;
  const Tensor weight = b.saved(1);
  if (!is_storage_only(weight.dtype())) return set_product(b, 0, grad, weight);
  b.set(0, reshape(linear(grad, transpose(weight)), b.input_shape(0)));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, Where where) {
  const Frame frame("matmul", where);
  require_floating(a, "the factors");
  require_rank(a, 1, "the first factor");
  require_rank(b, 1, "the second factor");
  require_same_kind(b, a, "the second factor");
  require(a.shape()[-1] == b.shape()[b.rank() == 1 ? 0 : -2],
          "the inner sizes of {} and {} must be equal", a.shape(), b.shape());
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  if (a.rank() > 2 && b.rank() == 2) {
    const Tensor rows = matmul(reshape(a, matrix_shape(a.shape())), b);
    return reshape(rows, with_size(a.shape(), -1, b.shape()[1]));
  }

  const Shape batch = broadcast_batches(a.shape(), b.shape(), 2);
  Tensor y = allocate(join(batch, {a.shape()[-2], b.shape()[-1]}), a.options());
  backend(y).matmul(view(a, join(batch, a.shape().from(-2))),
                    view(b, join(batch, b.shape().from(-2))), view(y), false, precision());
  return record(frame, std::move(y),
                {.inputs = {a, b}, .saved = {saved_for(b, a), saved_for(a, b)}}, [](Backward& b) {
                  if (b.needs(0)) b.set(0, matmul(b.grad(), transpose(b.saved(1))));
                  if (b.needs(1)) b.set(1, matmul(transpose(b.saved(0)), b.grad()));
                });
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Where where) {
  const Frame frame("linear", where);
  require_floating(x);
  require(weight.rank() == 2, "the weight {} must be [out, in]", weight.shape());
  const Dim outputs = weight.shape()[0];
  require(x.rank() > 0 && x.shape()[-1] == weight.shape()[1],
          "input {} must end in {}, to match weight {}", x.shape(), weight.shape()[1],
          weight.shape());
  if (bias.defined()) {
    require(bias.shape() == Shape{outputs}, "the bias {} must be [{}], to match weight {}",
            bias.shape(), outputs, weight.shape());
  }
  require_same_kind(bias, weight, "the bias");
  const Tensor offset = widened(bias);
  if (is_floating(weight.dtype()) && is_storage_only(weight.dtype())) {
    require(x.dtype() == DType::f32, "the input of a {} weight must be f32, not {}", weight.dtype(),
            x.dtype());
    require_same_device(x, weight, "the input");
  } else {
    require_same_kind(x, weight, "the input");
  }

  if (FusedKernels* kernels = fused(x)) {
    Tensor y = allocate(with_size(x.shape(), -1, outputs), x.options());
    if (kernels->linear({.x = view(untracked_reshape(x, matrix_shape(x.shape()))),
                         .weight = view(weight),
                         .out = view(untracked_reshape(y, matrix_shape(y.shape()))),
                         .bias = view(untracked_contiguous(offset)),
                         .precision = precision()})) {
      return record(
          frame, std::move(y),
          {.inputs = {x, weight, bias}, .saved = {saved_for(weight, x), saved_for(x, weight)}},
          [](Backward& b) { linear_backward(b); });
    }
  }
  const Tensor product = matmul(x, transpose(widened(weight)));
  return bias.defined() ? product + offset : product;
}

Tensor add_linear(Tensor y, const Tensor& x, const Tensor& weight, Where where) {
  const Frame frame("add_linear", where);
  const auto is_like_y = [&](const Tensor& other) {
    return other.dtype() == y.dtype() && other.device() == y.device();
  };
  const bool fits = is_like_y(x) && is_like_y(weight) && weight.rank() == 2 && x.rank() > 0 &&
                    x.size(-1) == weight.size(1) &&
                    y.shape() == with_size(x.shape(), -1, weight.size(0));
  // The check for anomalies would want to see y as it was.
  if (!fits || fused(x) == nullptr || !is_sole_owner(y) || !y.is_contiguous() ||
      modes().anomalies) {
    return y + linear(x, weight);
  }
  require_floating(x);
  const Tensor transposed = transpose(detach(weight));
  backend(y).matmul(view(untracked_reshape(x, matrix_shape(x.shape()))), view(transposed),
                    view(untracked_reshape(y, matrix_shape(y.shape()))), true, precision());
  return record(frame, alias(y),
                {.inputs = {x, weight, y}, .saved = {saved_for(weight, x), saved_for(x, weight)}},
                [](Backward& b) { linear_backward(b); });
}

}  // namespace reel
