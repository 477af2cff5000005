#include "ops/support.hpp"

namespace reel {

using namespace detail;

namespace {

template <Element T>
std::span<T> host_memory(const Tensor& x) {
  require(x.device() == cpu(), "the tensor is on {}; move it with to_device", x.device());
  require_dtype(x, dtype_of<T>(), "the tensor");
  require(x.is_contiguous(), "the tensor {} has strides {}; call contiguous first", x.shape(),
          x.strides());
  impl(x).storage->packable.pin();
  return {view(x).as<T>(), static_cast<std::size_t>(x.numel())};
}

}  // namespace

Tensor empty(const Shape& shape, const TensorOptions& options, Where where) {
  const Frame frame("empty", where);
  return allocate(shape, options);
}

template <class T>
std::span<const T> detail::readable_memory(const Tensor& x, Where where) {
  const Frame frame("read_host", where);
  require(!Access::is_called_by_derivative(frame) || !is_tracked(x),
          "the rule reads host memory, so it has no derivative itself; write it in ops");
  return host_memory<T>(x);
}

template <class T>
std::span<T> detail::writable_memory(const Tensor& x, Where where) {
  const Frame frame("write_host", where);
  const std::span<T> memory = host_memory<T>(x);
  mark_written(x);
  impl(x).storage->exposed = true;
  return memory;
}

template std::span<const float> detail::readable_memory(const Tensor&, Where);
template std::span<const double> detail::readable_memory(const Tensor&, Where);
template std::span<const Dim> detail::readable_memory(const Tensor&, Where);
template std::span<const bool> detail::readable_memory(const Tensor&, Where);
template std::span<float> detail::writable_memory(const Tensor&, Where);
template std::span<double> detail::writable_memory(const Tensor&, Where);
template std::span<Dim> detail::writable_memory(const Tensor&, Where);
template std::span<bool> detail::writable_memory(const Tensor&, Where);

}  // namespace reel
