#include "ops/depthwise.hpp"

#include "ops/support.hpp"
#include "ops/windows.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::detail {
namespace {

Tensor composed_depthwise(const Tensor& images, const Tensor& weight, const Tensor& bias,
                          const Window& window) {
  const Tensor y = unfolded_conv(images, weight, weight.size(0), window);
  return bias.defined() ? y + reshape(bias, {bias.size(0), 1, 1, 1}) : y;
}

Tensor as_planes(const Tensor& images) {
  if (!images.defined()) return {};
  const Shape& shape = images.shape();
  return untracked_reshape(untracked_contiguous(images),
                           join(shape.first(2).numel(), shape.from(2)));
}

/// The tensors of a DepthwiseCall, which keep its views valid.
struct DepthwiseArguments {
  DepthwiseArguments(const Tensor& images, const Tensor& weight, const Tensor& bias,
                     const Tensor& y)
      : x(as_planes(images)),
        filters(untracked_reshape(untracked_contiguous(weight),
                                  {weight.size(0), weight.shape().from(1).numel()})),
        bias(untracked_contiguous(bias)),
        y(as_planes(y)),
        call{view(x), view(filters), view(this->bias), view(this->y)} {}

  Tensor x, filters, bias, y;
  DepthwiseCall call;
};

void depthwise_backward(Backward& b, const Window& window) {
  const Tensor images = b.saved(0);
  if (FusedKernels* kernels = fused_for_backward(images)) {
    const Dim taps = window.kernel.numel();
    const Tensor dx = b.needs(0) ? allocate_like(images) : Tensor();
    const Tensor sums = b.needs(1) || b.needs(2)
                            ? allocate(join(images.shape().first(2), taps + 1), images.options())
                            : Tensor();
    DepthwiseArguments in(images, b.saved(1), {}, b.grad());
    in.call.dx = view(as_planes(dx));
    in.call.sums = view(sums);
    if (kernels->depthwise(in.call, window, true)) {
      b.set(0, dx);
      if (b.needs(1)) b.set(1, reshape(sum(slice(sums, 2, 0, taps), 0), b.input_shape(1)));
      if (b.needs(2)) b.set(2, sum(select(sums, 2, taps), 0));
      return;
    }
  }
  differentiate(b, [&](const std::vector<Tensor>& in) {
    return composed_depthwise(in[0], in[1], in[2], window);
  });
}

}  // namespace

Tensor depthwise_conv(const Tensor& images, const Tensor& weight, const Tensor& bias,
                      const Window& window) {
  const Frame frame("depthwise_conv", {});
  if (FusedKernels* kernels = fused(images); kernels != nullptr && images.numel() > 0) {
    Tensor y = allocate(join(images.shape().first(2), window.places), images.options());
    if (kernels->depthwise(DepthwiseArguments(images, weight, bias, y).call, window, false)) {
      return reel::record(frame, std::move(y),
                          {.inputs = {images, weight, bias}, .saved = {images, weight, bias}},
                          [window](Backward& b) { depthwise_backward(b, window); });
    }
  }
  return composed_depthwise(images, weight, bias, window);
}

}  // namespace reel::detail
