#pragma once

#include <optional>

#include "reel/shape.hpp"

// The arithmetic of shapes and strides.
namespace reel::detail {

Shape contiguous_strides(const Shape& shape);
bool is_contiguous(const Shape& shape, const Shape& strides);

/// Whether several indices share an element, as after `expand`.
bool repeats_elements(const Shape& shape, const Shape& strides);

/// The axis along which blocks of this many elements lie, unless the strides cut them.
std::optional<Dim> block_axis(const Shape& shape, const Shape& strides, Dim block);

/// Strides that show the same elements in `new_shape`, if there are any.
std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides,
                                      const Shape& new_shape);

/// `shape` with a size of -1 worked out. Throws unless it then has as many elements as `old_shape`.
Shape resolve_shape(const Shape& shape, const Shape& old_shape);

bool broadcasts_to(const Shape& shape, const Shape& target);
/// Throws if they do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// `axis` counted from the front. Throws if `shape` has no such axis.
Dim resolve_axis(Dim axis, const Shape& shape);
/// The same for each. Throws if one is named twice.
Axes resolve_axes(const Axes& axes, const Shape& shape);

Shape filled(Dim rank, Dim value);
/// 0, 1, ..., rank - 1.
Axes all_axes(Dim rank);
Shape with_size(Shape shape, Dim axis, Dim size);
Shape without_axis(const Shape& shape, Dim axis);
/// [before, along, after]: the elements on each side of `axis`, and its own size.
Shape around_axis(const Shape& shape, Dim axis);

}  // namespace reel::detail
