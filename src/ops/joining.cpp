#include "reel/ops/joining.hpp"

#include <algorithm>

#include "ops/support.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// Element i of each axis moves to i + before, in a result of the given shape.
Tensor shifted(const Frame& frame, const Tensor& x, const Shape& before, const Shape& shape,
               Scalar value) {
  Tensor y = full(shape, value, x.options());
  Tensor from = x;
  Tensor to = y;
  Shape back = before;
  for (Dim axis = 0; axis < x.rank(); ++axis) {
    const Dim first = std::max<Dim>(-before[axis], 0);
    const Dim count =
        std::max<Dim>(std::min(x.shape()[axis], shape[axis] - before[axis]) - first, 0);
    from = untracked_slice(from, axis, first, count);
    to = untracked_slice(to, axis, first + before[axis], count);
    back[axis] = -before[axis];
  }
  backend(y).copy(view(from), view(to));
  // The value is listed so that a negative infinity counts as given, not as an anomaly.
  return record(frame, std::move(y), {.inputs = {x, full({}, value, x.options())}},
                [back](Backward& b) {
                  const Frame frame("pad", {});
                  b.set(0, shifted(frame, b.grad(), back, b.input_shape(0), 0));
                });
}

/// Copies x into y, moved up each axis from `axis` on by its shift, which is within its size.
void copy_rolled(const Tensor& x, const Tensor& y, const Shape& shifts, Dim axis = 0) {
  if (axis == x.rank()) return backend(y).copy(view(x), view(y));
  const Dim shift = shifts[axis];
  const Dim rest = x.size(axis) - shift;
  copy_rolled(untracked_slice(x, axis, 0, rest), untracked_slice(y, axis, shift, rest), shifts,
              axis + 1);
  if (shift == 0) return;
  copy_rolled(untracked_slice(x, axis, rest, shift), untracked_slice(y, axis, 0, shift), shifts,
              axis + 1);
}

}  // namespace

Tensor concat(const std::vector<Tensor>& parts, Dim axis, Where where) {
  const Frame frame("concat", where);
  require(!parts.empty(), "there are no tensors to join");
  const Tensor& first = parts.front();
  axis = resolve_axis(axis, first.shape());
  std::vector<Dim> bounds{0};
  for (const Tensor& part : parts) {
    require(part.rank() == first.rank() &&
                without_axis(part.shape(), axis) == without_axis(first.shape(), axis),
            "shapes {} and {} must agree but for axis {}", first.shape(), part.shape(), axis);
    require_same_kind(part, first, "a later part");
    Dim end = 0;
    require(!__builtin_add_overflow(bounds.back(), part.shape()[axis], &end),
            "the joined axis is longer than 64 bits can count");
    bounds.push_back(end);
  }
  Tensor y = allocate(with_size(first.shape(), axis, bounds.back()), first.options());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    backend(y).copy(view(parts[i]),
                    view(untracked_slice(y, axis, bounds[i], parts[i].shape()[axis])));
  }
  return record(frame, std::move(y), {.inputs = parts, .saved = {from_values(bounds)}},
                [axis](Backward& b) {
                  const Tensor saved = b.saved(0);
                  const std::span<const Dim> bounds = read_host<Dim>(saved);
                  for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
                    const auto input = static_cast<Dim>(i);
                    if (b.needs(input))
                      b.set(input, slice(b.grad(), axis, bounds[i], bounds[i + 1]));
                  }
                });
}

Tensor stack(const std::vector<Tensor>& parts, Dim axis, Where where) {
  const Frame frame("stack", where);
  std::vector<Tensor> raised;
  for (const Tensor& part : parts) {
    require(part.shape() == parts.front().shape(), "shapes {} and {} must be equal",
            parts.front().shape(), part.shape());
    raised.push_back(unsqueeze(part, axis));
  }
  return concat(raised, axis);
}

Tensor repeat(const Tensor& x, const Shape& counts, Where where) {
  const Frame frame("repeat", where);
  require(counts.size() >= x.rank() && std::ranges::none_of(counts, [](Dim n) { return n < 0; }),
          "the counts {} must have an entry of at least 0 for each axis of shape {}", counts,
          x.shape());
  const Shape sizes = join(filled(counts.size() - x.rank(), 1), x.shape());
  // Each axis becomes two, for the copies and for x. Leaving out those of size 1 keeps the rank
  // low.
  Shape once;
  Shape tiled;
  Shape shape;
  for (Dim axis = 0; axis < counts.size(); ++axis) {
    if (counts[axis] != 1) {
      once.push_back(1);
      tiled.push_back(counts[axis]);
    }
    if (sizes[axis] != 1) {
      once.push_back(sizes[axis]);
      tiled.push_back(sizes[axis]);
    }
    shape.push_back(Shape{counts[axis], sizes[axis]}.numel());
  }
  return reshape(clone(expand(reshape(x, once), tiled)), shape);
}

Tensor repeat_interleave(const Tensor& x, Dim count, Dim axis, Where where) {
  const Frame frame("repeat_interleave", where);
  require(count >= 0, "the count must not be negative, as {} is", count);
  axis = resolve_axis(axis, x.shape());
  const Tensor raised = unsqueeze(x, axis + 1);
  return flatten(clone(expand(raised, with_size(raised.shape(), axis + 1, count))), axis, axis + 1);
}

Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes, Where where) {
  const Frame frame("roll", where);
  require(!axes.empty() && shifts.size() == axes.size(),
          "the shifts {} and the axes {} must be equally many, and at least one", shifts, axes);
  Shape forward = filled(x.rank(), 0);
  Shape back = forward;
  for (Dim i = 0; i < axes.size(); ++i) {
    const Dim axis = resolve_axis(axes[i], x.shape());
    const Dim size = std::max<Dim>(x.size(axis), 1);
    forward[axis] = (forward[axis] + shifts[i] % size + size) % size;
    back[axis] = -forward[axis];
  }
  Tensor y = allocate_like(x);
  copy_rolled(x, y, forward);
  return record(frame, std::move(y), {.inputs = {x}},
                [back](Backward& b) { b.set(0, roll(b.grad(), back, all_axes(back.size()))); });
}

Tensor pad(const Tensor& x, const std::vector<PadWidths>& widths, Scalar value, Where where) {
  const Frame frame("pad", where);
  require_rank(x, std::ssize(widths));
  Shape shape = x.shape();
  Shape before = filled(x.rank(), 0);
  Dim axis = x.rank() - std::ssize(widths);
  for (const PadWidths& width : widths) {
    constexpr Dim limit = Dim{1} << 60;
    require(std::max(width.before, width.after) < limit &&
                std::min(width.before, width.after) > -limit &&
                shape[axis] + width.before + width.after >= 0,
            "widths {} and {} do not fit axis {} of shape {}", width.before, width.after, axis,
            x.shape());
    before[axis] = width.before;
    shape[axis++] += width.before + width.after;
  }
  return shifted(frame, x, before, shape, value);
}

}  // namespace reel
