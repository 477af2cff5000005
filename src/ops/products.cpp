#include "reel/ops/products.hpp"

#include "ops/linear_steps.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

void linear_backward(Backward& b) {
  const Tensor grad = reshape(b.grad(), matrix_shape(b.grad().shape()));
  b.set(3, b.grad());
  set_parameter_gradients(b, 1, grad, b.saved(0));
  // Last, so that it is still in the cache for the next rule.
  set_input_gradient(b, 0, grad, b.saved(1));
}

/// Writes residual + linear(x, weight, bias) to y. The result is not defined if the kernels
/// decline.
Tensor fused_linear(const Frame& frame, Tensor y, const Tensor& x, const Tensor& weight,
                    const Tensor& bias, const Tensor& residual) {
  if (!run_linear(*fused(x), {x, weight, y, bias, residual, {}, nullptr, !is_tracked(weight)})) {
    return {};
  }
  return record(frame, std::move(y),
                {.inputs = {x, weight, bias, residual},
                 .saved = {saved_for(weight, x), saved_for(x, weight)}},
                [](Backward& b) { linear_backward(b); });
}

/// x weight^T, with a few rows of the weight decoded at a time. Backward decodes them again.
Tensor decoding_product(const Frame& frame, const Tensor& x, const Tensor& weight) {
  // The rows of a transposed weight are within its blocks.
  const Dim at_once = round_up(ceil_div(Dim{1} << 20, std::max<Dim>(weight.size(1), 1)),
                               block_length(weight.dtype()));
  std::vector<Tensor> parts;
  for (Dim first = 0; first == 0 || first < weight.size(0); first += at_once) {
    parts.push_back(
        matmul(detach(x), transpose(widened(slice(weight, 0, first, first + at_once)))));
  }
  return record(frame, concat(parts, -1), {.inputs = {x}, .saved = {weight}},
                [](Backward& b) { b.set(0, linear(b.grad(), transpose(b.saved(0)))); });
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
  if (bias.defined() && bias.dtype() == compute_dtype(weight.dtype())) {
    require_same_device(bias, weight, "the bias");
  } else {
    require_same_kind(bias, weight, "the bias");
  }
  if (is_floating(weight.dtype()) && is_storage_only(weight.dtype())) {
    require(x.dtype() == DType::f32, "the input of a {} weight must be f32, not {}", weight.dtype(),
            x.dtype());
    require_same_device(x, weight, "the input");
  } else {
    require_same_kind(x, weight, "the input");
  }

  if (fused(x) != nullptr) {
    const Shape shape = with_size(x.shape(), -1, outputs);
    Tensor y = fused_linear(frame, allocate(shape, x.options()), x, weight, bias, {});
    if (y.defined()) return y;
  }
  const Tensor product = is_quantized(weight.dtype()) ? decoding_product(frame, x, weight)
                                                      : matmul(x, transpose(widened(weight)));
  return bias.defined() ? product + widened(bias) : product;
}

Tensor add_linear(Tensor y, const Tensor& x, const Tensor& weight, Where where) {
  return add_linear(std::move(y), x, weight, Tensor(), where);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): only a y of its own can be added to in place
Tensor add_linear(Tensor y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                  Where where) {
  const Frame frame("add_linear", where);
  const bool fits = x.rank() > 0 && suits_linear(x, x.size(-1), weight, bias) &&
                    y.dtype() == x.dtype() && y.device() == x.device() &&
                    y.shape() == with_size(x.shape(), -1, weight.size(0));
  // The check for anomalies would want to see y as it was.
  if (fits && fused(x) != nullptr && !modes().anomalies) {
    const bool in_place = is_sole_owner(y) && y.is_contiguous();
    Tensor total = fused_linear(frame, in_place ? alias(y) : allocate_like(y), x, weight, bias, y);
    if (total.defined()) return total;
  }
  return y + linear(x, weight, bias);
}

}  // namespace reel
