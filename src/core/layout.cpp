#include "core/layout.hpp"

#include <algorithm>

#include "core/require.hpp"

namespace reel::detail {

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  Dim stride = 1;
  for (Dim axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<Dim>(shape[axis], 1);
  }
  return strides;
}

bool is_contiguous(const Shape& shape, const Shape& strides) {
  Dim expected = 1;
  bool in_order = true;
  for (Dim axis = shape.size() - 1; axis >= 0; --axis) {
    in_order = in_order && (shape[axis] == 1 || strides[axis] == expected);
    expected *= shape[axis];
  }
  return in_order || expected == 0;
}

bool repeats_elements(const Shape& shape, const Shape& strides) {
  for (Dim axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

std::optional<Dim> block_axis(const Shape& shape, const Shape& strides, Dim block) {
  std::optional<Dim> found;
  for (Dim axis = shape.size() - 1; axis >= 0; --axis) {
    if (!found && strides[axis] == 1 && shape[axis] % block == 0) {
      found = axis;
    } else if (shape[axis] > 1 && strides[axis] % block != 0) {
      return std::nullopt;
    }
  }
  return found;
}

std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides,
                                      const Shape& new_shape) {
  if (is_contiguous(shape, strides)) return contiguous_strides(new_shape);
  // From the back, each new axis is cut from a run of old axes that step evenly through memory.
  Shape new_strides = new_shape;
  Dim next = shape.size() - 1;
  Dim run_length = 1;
  Dim run_stride = 1;
  for (Dim axis = new_shape.size() - 1; axis >= 0; --axis) {
    while (run_length % new_shape[axis] != 0) {
      if (run_length == 1) run_stride = strides[next];
      if (shape[next] != 1 && strides[next] != run_stride * run_length) return std::nullopt;
      run_length *= shape[next--];
    }
    new_strides[axis] = run_stride;
    run_stride *= new_shape[axis];
    run_length /= new_shape[axis];
  }
  return new_strides;
}

Shape resolve_shape(const Shape& shape, const Shape& old_shape) {
  const Dim count = old_shape.numel();
  Shape resolved = shape;
  const Dim open = std::find(shape.begin(), shape.end(), -1) - shape.begin();
  if (open < shape.size()) {
    require(std::count(shape.begin(), shape.end(), -1) == 1, "shape {} has more than one -1",
            shape);
    const Dim known = with_size(shape, open, 1).numel();
    require(known > 0, "the -1 in shape {} could be any size", shape);
    resolved[open] = count / known;
  }
  require(resolved.numel() == count, "the {} elements of {} do not fill shape {}", count, old_shape,
          shape);
  return resolved;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  if (shape.size() > target.size()) return false;
  for (Dim axis = -shape.size(); axis < 0; ++axis) {
    if (shape[axis] != 1 && shape[axis] != target[axis]) return false;
  }
  return true;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  for (Dim axis = -shorter.size(); axis < 0; ++axis) {
    if (shape[axis] == 1) shape[axis] = shorter[axis];
  }
  require(broadcasts_to(shorter, shape), "shapes {} and {} do not broadcast", a, b);
  return shape;
}

Dim resolve_axis(Dim axis, const Shape& shape) {
  require(axis >= -shape.size() && axis < shape.size(), "shape {} has no axis {}", shape, axis);
  return axis < 0 ? axis + shape.size() : axis;
}

Axes resolve_axes(const Axes& axes, const Shape& shape) {
  Axes resolved;
  for (const Dim named : axes) {
    const Dim axis = resolve_axis(named, shape);
    require(std::count(resolved.begin(), resolved.end(), axis) == 0,
            "axes {} name axis {} of shape {} twice", axes, axis, shape);
    resolved.push_back(axis);
  }
  return resolved;
}

Shape filled(Dim rank, Dim value) {
  Shape shape;
  for (Dim axis = 0; axis < rank; ++axis) shape.push_back(value);
  return shape;
}

Axes all_axes(Dim rank) {
  Axes axes;
  for (Dim axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Shape with_size(Shape shape, Dim axis, Dim size) {
  shape[axis] = size;
  return shape;
}

Shape without_axis(const Shape& shape, Dim axis) {
  return join(shape.first(axis), shape.from(axis + 1));
}

Shape around_axis(const Shape& shape, Dim axis) {
  return {shape.first(axis).numel(), shape[axis], shape.from(axis + 1).numel()};
}

}  // namespace reel::detail
