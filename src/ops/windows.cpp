#include "ops/windows.hpp"

#include <algorithm>

#include "ops/support.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/views.hpp"

namespace reel::detail {
namespace {

Shape planes(const Shape& images) { return join(images.first(2).numel(), images.from(2)); }

Shape plane_columns(const Shape& images, const Window& window) {
  return {images.first(2).numel(), window.kernel.numel(), window.places.numel()};
}

}  // namespace

Shape for_each_axis(const Shape& values, Dim rank, Dim least, const char* role) {
  require(values.size() == 1 || values.size() == rank,
          "{} {} must have one value, or one for each of {} spatial axes", role, values, rank);
  // The limit keeps every product of two of these within 64 bits.
  const auto fits = [least](Dim value) { return value >= least && value < Dim{1} << 31; };
  require(std::all_of(values.begin(), values.end(), fits),
          "{} {} must be at least {}, and less than 2^31", role, values, least);
  return values.size() == 1 ? filled(rank, values[0]) : values;
}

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

Tensor unfolded_conv(const Tensor& images, const Tensor& weight, Dim groups, const Window& window) {
  const Dim batch = images.size(0);
  const Dim out = weight.size(0);
  const Dim depth = weight.shape().from(1).numel();
  const Tensor columns =
      reshape(unfold(images, window), {batch, groups, depth, window.places.numel()});
  const Tensor y = matmul(reshape(weight, {groups, out / groups, depth}), columns);
  return reshape(y, join({batch, out}, window.places));
}

}  // namespace reel::detail
