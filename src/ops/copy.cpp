#include "reel/ops/copy.hpp"

#include "ops/support.hpp"

namespace reel {

using namespace detail;

namespace {

Tensor moved(const Tensor& x, Device device) {
  Tensor source = untracked_contiguous(x);
  if (source.device() != cpu()) {
    Tensor on_host = allocate(x.shape(), {.dtype = x.dtype()});
    backend(source).download(view(source), view(on_host).data);
    source = std::move(on_host);
  }
  if (device == cpu()) return source;
  Tensor y = allocate(x.shape(), {x.dtype(), device});
  backend(y).upload(view(source).data, view(y));
  return y;
}

/// Whether writing to one could change the other. Wrapped buffers may overlap in any way.
bool may_overlap(const Tensor& a, const Tensor& b) {
  const Storage& first = *impl(a).storage;
  const Storage& second = *impl(b).storage;
  return &first == &second || !first.owned || !second.owned;
}

}  // namespace

Tensor clone(const Tensor& x, Where where) {
  const Frame frame("clone", where);
  return record(frame, untracked_copy(x, x.dtype()), {.inputs = {x}},
                [](Backward& b) { b.set(0, b.grad()); });
}

Tensor contiguous(const Tensor& x, Where where) {
  const Frame frame("contiguous", where);
  return x.is_contiguous() ? x : clone(x);
}

Tensor cast(const Tensor& x, DType dtype, Where where) {
  const Frame frame("cast", where);
  if (x.dtype() == dtype) return x;
  return record(frame, untracked_copy(x, dtype), {.inputs = {x}},
                [from = x.dtype()](Backward& b) { b.set(0, cast(b.grad(), from)); });
}

Tensor to_device(const Tensor& x, Device device, Where where) {
  const Frame frame("to_device", where);
  if (x.device() == device) return x;
  return record(frame, moved(x, device), {.inputs = {x}},
                [from = x.device()](Backward& b) { b.set(0, to_device(b.grad(), from)); });
}

void assign(const Tensor& destination, const Operand& source) {
  const Frame frame("assign", Access::where(source));
  const Shape& shape = destination.shape();
  Tensor values = tensor_of(source, destination.options());
  require(broadcasts_to(values.shape(), shape),
          "the source {} must broadcast to the destination {}", values.shape(), shape);
  require_same_kind(values, destination, "the source");
  require(!repeats_elements(shape, destination.strides()),
          "the destination {} is expanded, so several of its elements are one", shape);
  require(
      impl(destination).storage->holds_variable || !(is_tracked(destination) || is_tracked(values)),
      "the write would be missing from the gradient; use where or concat, or else detach");
  if (may_overlap(values, destination)) values = untracked_copy(values, values.dtype());
  backend(destination).copy(view(values, shape), view(destination));
  mark_written(destination);
}

}  // namespace reel
