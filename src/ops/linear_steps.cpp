#include "ops/linear_steps.hpp"

#include "ops/rounded_copy.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::detail {
namespace {

/// A product with no more columns than this fills at most one vector, and its transpose is faster.
/// MixedPrecision leaves it in f32, and so too one with no more rows.
constexpr Dim widest_thin = 16;

Tensor as_matrix(const Tensor& x) {
  return x.rank() == 2 ? x : untracked_reshape(x, matrix_shape(x.shape()));
}

/// Under MixedPrecision, returns the step with each factor that has a bf16 copy replaced by it. A
/// weight gets one, and so does an input that backward will read again. All others are rounded as
/// they are packed, which moves fewer bytes than a copy would.
LinearStep with_rounded_factors(LinearStep step) {
  const auto replace = [](Tensor& factor, bool is_read_again) {
    if (factor.dtype() != DType::f32) return;
    Tensor copy = is_read_again ? rounded_copy(factor) : current_rounded_copy(factor);
    if (copy.defined()) factor = std::move(copy);
  };
  if (!step.x_sums.defined()) replace(step.x, is_tracked(step.x) && is_tracked(step.weight));
  replace(step.weight, step.is_weight_fixed || impl(step.weight).storage->holds_variable);
  return step;
}

/// Returns the weight for `call`, packed if it is in a packing that the kernels can read. Only a
/// weight that is all of its storage, or the transpose of that, may be.
View weight_view(FusedKernels& kernels, const LinearCall& call, const LinearStep& step) {
  const TensorImpl& weight = impl(step.weight);
  Storage& storage = *weight.storage;
  const bool is_transposed = weight.strides[1] != 1;
  const Shape shape = is_transposed ? Shape{weight.shape[1], weight.shape[0]} : weight.shape;
  const bool may_be_packed =
      storage.is_packable && (step.is_weight_fixed || is_transposed) && shape[1] > 1 &&
      weight.strides == (is_transposed ? Shape{1, shape[1]} : Shape{shape[1], 1}) &&
      size_of(weight.dtype, shape.numel()) == storage.bytes;
  if (!may_be_packed) return view(step.weight);

  const Packing* packing = kernels.packing_for(call);
  if (packing == nullptr) return view(step.weight);
  const bool gains = !is_transposed &&
                     (storage.bytes >= PackableMemory::least_bytes || is_quantized(weight.dtype));
  View result = storage.packable.for_product(storage.backend, shape, weight.dtype, *packing, gains);
  result.shape = weight.shape;
  result.strides = weight.strides;
  return result;
}

/// Gives an input left right^T as its gradient, and `left_sums`, if it is defined, the sums of the
/// rows of `left`. Returns false if no kernel could.
bool set_product(Backward& b, Dim input, const Tensor& left, const Tensor& right,
                 const Tensor& left_sums = {}) {
  FusedKernels* kernels = fused_for_backward(left);
  if (kernels == nullptr) return false;
  const Shape shape{left.size(0), right.size(0)};
  const Tensor total = running_total(b, input);
  Tensor out = total.defined() ? total : allocate(b.input_shape(input), left.options());
  if (!run_linear(*kernels, {.x = left,
                             .weight = right,
                             .out = untracked_reshape(out, shape),
                             .residual = untracked_reshape(total, shape),
                             .x_sums = left_sums})) {
    return false;
  }
  if (!total.defined()) b.set(input, std::move(out));
  return true;
}

bool run_as_given(FusedKernels& kernels, const LinearStep& step) {
  // Any of these may be a copy, which must outlive its view.
  const Tensor x = as_matrix(step.x);
  const Tensor bias = untracked_contiguous(widened(step.bias));
  const Tensor residual = as_rows(step.residual, matrix_shape(step.out.shape()));
  const View layout{nullptr, step.weight.dtype(), step.weight.shape(), step.weight.strides(), true};
  LinearCall call{.x = view(x),
                  .weight = layout,
                  .out = view(as_matrix(step.out)),
                  .bias = view(bias),
                  .residual = view(residual),
                  .x_sums = view(step.x_sums),
                  .then = step.then,
                  .precision = precision(),
                  .is_batch_invariant = modes().batch_invariant,
                  .is_exact = modes().exact_products};
  call.weight = weight_view(kernels, call, step);
  return kernels.linear(call);
}

}  // namespace

bool run_linear(FusedKernels& kernels, const LinearStep& step) {
  const bool is_rounded = precision() == Precision::bf16 && !is_quantized(step.weight.dtype()) &&
                          step.out.shape().first(-1).numel() > widest_thin &&
                          step.out.size(-1) > widest_thin;
  return is_rounded ? run_as_given(kernels, with_rounded_factors(step))
                    : run_as_given(kernels, step);
}

bool suits_linear(const Tensor& x, Dim width, const Tensor& weight, const Tensor& bias) {
  if (!weight.defined() || weight.rank() != 2 || weight.size(1) != width) return false;
  const DType dtype = weight.dtype();
  return is_floating(dtype) && compute_dtype(dtype) == x.dtype() && weight.device() == x.device() &&
         (!bias.defined() ||
          (bias.shape() == Shape{weight.size(0)} &&
           (bias.dtype() == dtype || bias.dtype() == x.dtype()) && bias.device() == x.device()));
}

void set_parameter_gradients(Backward& b, Dim weight_input, const Tensor& grad, const Tensor& x) {
  const Dim bias_input = weight_input + 1;
  if (b.needs(weight_input)) {
    const Tensor rows = reshape(x, matrix_shape(x.shape()));
    Tensor sums = b.needs(bias_input) ? allocate({grad.size(1)}, grad.options()) : Tensor();
    if (rows.size(1) <= widest_thin && grad.size(1) > widest_thin) {
      b.set(weight_input, contiguous(transpose(matmul(transpose(rows), grad))));
    } else if (!set_product(b, weight_input, transpose(grad), transpose(rows), sums)) {
      b.set(weight_input, matmul(transpose(grad), rows));
    } else if (sums.defined()) {
      return b.set(bias_input, std::move(sums));
    }
  }
  if (b.needs(bias_input)) b.set(bias_input, sum(grad, 0));
}

void set_input_gradient(Backward& b, Dim input, const Tensor& grad, const Tensor& weight) {
  if (!b.needs(input)) return;
  const Tensor transposed = transpose(weight);
  if (!set_product(b, input, grad, transposed)) {
    b.set(input, reshape(linear(grad, transposed), b.input_shape(input)));
  }
}

}  // namespace reel::detail
