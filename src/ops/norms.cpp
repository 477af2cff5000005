#include "reel/ops/norms.hpp"

#include "ops/rounded_copy.hpp"
#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"

namespace reel {

using namespace detail;

namespace {

struct Norm {
  NormOptions options;
  bool centered;
};

Tensor compose(const Norm& norm, Tensor x, const Tensor& weight, const Tensor& bias) {
  const Axes axes = all_axes(x.rank()).from(-norm.options.trailing_axes);
  const auto average = [&](const Tensor& of) { return mean(of, axes, {.keep_dims = true}); };
  if (norm.centered) {
    // A large mean is rounded coarsely. The second mean takes off what the first one missed.
    x = x - average(detach(x));
    x = x - average(x);
  }
  x = x * rsqrt(average(square(x)) + norm.options.eps);
  if (weight.defined()) x = x * weight;
  return bias.defined() ? x + bias : x;
}

/// The tensors of a NormCall, which keep its views valid.
struct NormArguments {
  NormArguments(const Norm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias)
      : shape{x.shape().first(-norm.options.trailing_axes).numel(),
              x.shape().from(-norm.options.trailing_axes).numel()},
        x(as_rows(x, shape)),
        weight(as_rows(weight, shape[1])),
        bias(as_rows(bias, shape[1])),
        call{view(this->x), view(this->weight), view(this->bias), norm.options.eps, norm.centered} {
  }

  Shape shape;
  Tensor x, weight, bias;
  NormCall call;
};

void norm_backward(Backward& b, const Norm& norm) {
  if (FusedKernels* kernels = fused_for_backward(b.saved(0))) {
    const NormArguments in(norm, b.saved(0), b.saved(1), b.saved(2));
    const auto result = [&](Dim input) {
      return b.needs(input) ? allocate_like(b.saved(input)) : Tensor();
    };
    // Beside a residual, x has a gradient already, and the kernel adds to it.
    const Tensor total = running_total(b, 0);
    Tensor dx = total.defined() ? total : result(0);
    Tensor dweight = result(1);
    Tensor dbias = result(2);
    if (kernels->norm_backward(
            in.call, view(as_rows(b.grad(), in.shape)),
            {view(untracked_reshape(dx, in.shape)), view(dweight), view(dbias), total.defined()})) {
      if (!total.defined()) b.set(0, std::move(dx));
      b.set(1, std::move(dweight));
      b.set(2, std::move(dbias));
      return;
    }
  }
  differentiate(b,
                [&](const std::vector<Tensor>& in) { return compose(norm, in[0], in[1], in[2]); });
}

Tensor normalize(const Frame& frame, const Norm& norm, const Tensor& x, const Tensor& weight,
                 const Tensor& bias) {
  const Dim axes = norm.options.trailing_axes;
  require_floating(x);
  require(axes >= 1 && axes <= x.rank(), "cannot normalise the last {} axes of shape {}", axes,
          x.shape());
  require(norm.options.eps >= 0, "eps must not be negative, as {} is", norm.options.eps);
  for (const auto& [affine, role] : {std::pair{&weight, "the weight"}, {&bias, "the bias"}}) {
    if (!affine->defined()) continue;
    require(affine->shape() == x.shape().from(-axes), "input {} must end in the shape of {}, {}",
            x.shape(), role, affine->shape());
    require_same_kind(*affine, x, role);
  }

  if (FusedKernels* kernels = fused(x); kernels != nullptr && x.numel() > 0) {
    NormArguments in(norm, x, weight, bias);
    // Linear layers come next, and read the result in bf16 both forward and backward.
    const bool rounds = precision() == Precision::bf16 && x.dtype() == DType::f32 && is_tracked(x);
    const Tensor rounded = rounds ? allocate(in.shape, {DType::bf16, x.device()}) : Tensor();
    in.call.rounded = view(rounded);
    if (Tensor y = allocate_like(x); kernels->norm(in.call, view(untracked_reshape(y, in.shape)))) {
      mark_refreshed(y, rounded);
      return record(frame, std::move(y), {.inputs = {x, weight, bias}, .saved = {x, weight, bias}},
                    [norm](Backward& b) { norm_backward(b, norm); });
    }
  }
  return compose(norm, x, weight, bias);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const NormOptions& options, Where where) {
  const Frame frame("layer_norm", where);
  return normalize(frame, {options, true}, x, widened(weight), widened(bias));
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, const NormOptions& options, Where where) {
  const Frame frame("rms_norm", where);
  return normalize(frame, {options, false}, x, widened(weight), {});
}

}  // namespace reel
