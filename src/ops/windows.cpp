#include "ops/windows.hpp"

#include "ops/support.hpp"

namespace reel::detail {
namespace {

Shape planes(const Shape& images) { return join(images.first(2).numel(), images.from(2)); }

Shape plane_columns(const Shape& images, const Window& window) {
  return {images.first(2).numel(), window.kernel.numel(), window.places.numel()};
}

}  // namespace

Tensor unfold(const Tensor& images, const Window& window) {
  const Frame frame("unfold", {});
  const Shape& shape = images.shape();
  const Tensor y = allocate(plane_columns(shape, window), images.options());
  backend(y).unfold(view(untracked_reshape(untracked_contiguous(images), planes(shape))), window,
                    view(y));
  return reel::record(
      frame, untracked_reshape(y, {shape[0], shape[1] * y.shape()[1], y.shape()[2]}),
      {.inputs = {images}},
      [window](Backward& b) { b.set(0, fold(b.grad(), window, b.input_shape(0))); });
}

Tensor fold(const Tensor& columns, const Window& window, const Shape& shape) {
  const Frame frame("fold", {});
  const Tensor y = allocate(planes(shape), columns.options());
  backend(y).fold(
      view(untracked_reshape(untracked_contiguous(columns), plane_columns(shape, window))), window,
      view(y));
  return reel::record(frame, untracked_reshape(y, shape), {.inputs = {columns}},
                      [window](Backward& b) { b.set(0, unfold(b.grad(), window)); });
}

}  // namespace reel::detail
