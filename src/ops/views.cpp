#include "reel/ops/views.hpp"

#include <algorithm>

#include "ops/support.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"

namespace reel {

using namespace detail;

namespace {

/// `count` indices along an axis.
struct Steps {
  Dim axis, start, count, step;
};

Tensor stepped(const Tensor& x, const Steps& steps) {
  const Dim stride = x.strides()[steps.axis];
  return alias(x, with_size(x.shape(), steps.axis, steps.count),
               with_size(x.strides(), steps.axis, stride * steps.step), stride * steps.start);
}

Tensor take(const Frame& frame, const Tensor& x, const Steps& steps);

/// The adjoint of `take`: zeros, with x at the steps.
Tensor spread(const Tensor& x, const Shape& shape, const Steps& steps) {
  const Frame frame("spread", {});
  Tensor y = zeros(shape, x.options());
  backend(y).copy(view(x), view(stepped(y, steps)));
  return record(frame, std::move(y), {.inputs = {x}}, [steps](Backward& b) {
    const Frame frame("slice", {});
    b.set(0, take(frame, b.grad(), steps));
  });
}

Tensor take(const Frame& frame, const Tensor& x, const Steps& steps) {
  return record(frame, stepped(x, steps), {.inputs = {x}}, [steps](Backward& b) {
    // Adding in place keeps a loop over n slices from costing n whole gradients.
    if (const Tensor total = running_total(b, 0); total.defined()) {
      const View part = view(stepped(total, steps));
      return backend(total).binary(Binary::add, part, view(b.grad()), part);
    }
    b.set(0, spread(b.grad(), b.input_shape(0), steps));
  });
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape, Where where) {
  const Frame frame("reshape", where);
  if (shape == x.shape()) return x;
  return record(frame, untracked_reshape(x, resolve_shape(shape, x.shape())), {.inputs = {x}},
                [](Backward& b) { b.set(0, reshape(b.grad(), b.input_shape(0))); });
}

Tensor flatten(const Tensor& x, Dim first, Dim last, Where where) {
  const Frame frame("flatten", where);
  const Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  const Dim begin = resolve_axis(first, shape);
  const Dim end = resolve_axis(last, shape) + 1;
  require(begin < end, "axis {} of shape {} comes after axis {}", first, shape, last);
  const Dim merged = shape.first(end).from(begin).numel();
  return reshape(x, join(join(shape.first(begin), merged), shape.from(end)));
}

Tensor squeeze(const Tensor& x, Dim axis, Where where) {
  const Frame frame("squeeze", where);
  require(x.size(axis) == 1, "axis {} of shape {} must have size 1", axis, x.shape());
  return reshape(x, without_axis(x.shape(), resolve_axis(axis, x.shape())));
}

Tensor unsqueeze(const Tensor& x, Dim axis, Where where) {
  const Frame frame("unsqueeze", where);
  require(axis >= -x.rank() - 1 && axis <= x.rank(), "shape {} cannot gain an axis {}", x.shape(),
          axis);
  const Dim place = axis < 0 ? axis + x.rank() + 1 : axis;
  return reshape(x, join(join(x.shape().first(place), 1), x.shape().from(place)));
}

Tensor permute(const Tensor& x, const Axes& axes, Where where) {
  const Frame frame("permute", where);
  require(axes.size() == x.rank(), "axes {} must name each axis of shape {}", axes, x.shape());
  Shape shape;
  Shape strides;
  Axes inverse = axes;
  for (const Dim axis : resolve_axes(axes, x.shape())) {
    inverse[axis] = shape.size();
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  }
  return record(frame, alias(x, shape, strides), {.inputs = {x}},
                [inverse](Backward& b) { b.set(0, permute(b.grad(), inverse)); });
}

Tensor transpose(const Tensor& x, Dim a, Dim b, Where where) {
  const Frame frame("transpose", where);
  Axes axes = all_axes(x.rank());
  std::swap(axes[resolve_axis(a, x.shape())], axes[resolve_axis(b, x.shape())]);
  return permute(x, axes);
}

Tensor flip(const Tensor& x, const Axes& axes, Where where) {
  const Frame frame("flip", where);
  Shape strides = x.strides();
  Dim shift = 0;
  for (const Dim axis : resolve_axes(axes, x.shape())) {
    shift += (x.shape()[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return record(frame, alias(x, x.shape(), strides, shift), {.inputs = {x}},
                [axes](Backward& b) { b.set(0, flip(b.grad(), axes)); });
}

Tensor expand(const Tensor& x, const Shape& shape, Where where) {
  const Frame frame("expand", where);
  Shape target = shape;
  for (Dim axis = -std::min(x.rank(), shape.size()); axis < 0; ++axis) {
    if (target[axis] == -1) target[axis] = x.shape()[axis];
  }
  require(broadcasts_to(x.shape(), target), "shape {} does not broadcast to {}", x.shape(), shape);
  if (target == x.shape()) return x;
  return record(frame, broadcast(x, target), {.inputs = {x}},
                [](Backward& b) { b.set(0, b.grad()); });
}

Tensor slice(const Tensor& x, Dim axis, Dim start, Dim stop, Dim step, Where where) {
  const Frame frame("slice", where);
  require(step > 0, "the step must be positive, not {}; use flip to reverse", step);
  const Dim size = x.size(axis);
  const auto bound = [size](Dim index) {
    return std::clamp<Dim>(index < 0 ? index + size : index, 0, size);
  };
  const Dim span = bound(stop) - bound(start);
  const Dim count = span > 0 ? (span - 1) / step + 1 : 0;
  return take(frame, x, {resolve_axis(axis, x.shape()), bound(start), count, count > 1 ? step : 1});
}

Tensor select(const Tensor& x, Dim axis, Dim index, Where where) {
  const Frame frame("select", where);
  const Dim size = x.size(axis);
  require(index >= -size && index < size, "axis {} of shape {} has no index {}", axis, x.shape(),
          index);
  const Dim start = index < 0 ? index + size : index;
  return squeeze(slice(x, axis, start, start + 1), axis);
}

std::vector<Tensor> split(const Tensor& x, Dim axis, const std::vector<Dim>& sizes, Where where) {
  const Frame frame("split", where);
  const Dim length = x.size(axis);
  std::vector<Tensor> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    require(size >= 0 && size <= length - start,
            "a part of size {} does not fit from index {} on axis {} of shape {}", size, start,
            axis, x.shape());
    parts.push_back(untracked_slice(x, axis, start, size));
    start += size;
  }
  require(start == length, "the sizes add up to {}, but axis {} of shape {} has {}", start, axis,
          x.shape(), length);
  return record(frame, std::move(parts), {.inputs = {x}},
                [axis, count = std::ssize(sizes)](Backward& b) {
                  std::vector<Tensor> gradients(count);
                  for (Dim part = 0; part < count; ++part) gradients[part] = b.grad(part);
                  b.set(0, concat(gradients, axis));
                });
}

}  // namespace reel
