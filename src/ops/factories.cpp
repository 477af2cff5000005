#include "reel/ops/factories.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/support.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/indexing.hpp"

namespace reel {

using namespace detail;

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options, Where where) {
  const Frame frame("full", where);
  require(value.fits(options.dtype), "{} cannot hold the number {}", options.dtype,
          value.as<double>());
  Tensor y = allocate(shape, options);
  backend(y).fill(value, view(y));
  return y;
}

Tensor zeros(const Shape& shape, const TensorOptions& options, Where where) {
  const Frame frame("zeros", where);
  return full(shape, 0, options);
}

Tensor ones(const Shape& shape, const TensorOptions& options, Where where) {
  const Frame frame("ones", where);
  return full(shape, 1, options);
}

Tensor full_like(const Tensor& x, Scalar value, Where where) {
  const Frame frame("full_like", where);
  return full(x.shape(), value, x.options());
}

Tensor zeros_like(const Tensor& x, Where where) {
  const Frame frame("zeros_like", where);
  return full_like(x, 0);
}

Tensor ones_like(const Tensor& x, Where where) {
  const Frame frame("ones_like", where);
  return full_like(x, 1);
}

Tensor arange(Dim start, Dim stop, Device device, Where where) {
  const Frame frame("arange", where);
  Dim count = 0;
  require(start <= stop && !__builtin_sub_overflow(stop, start, &count),
          "cannot count from {} up to {}", start, stop);
  const Tensor y = allocate({count}, {.dtype = DType::i64});
  const std::span<Dim> values = write_host<Dim>(y);
  std::iota(values.begin(), values.end(), start);
  return to_device(y, device);
}

Tensor linspace(double first, double last, Dim count, const TensorOptions& options, Where where) {
  const Frame frame("linspace", where);
  require(is_floating(options.dtype), "the dtype must be floating, not {}", options.dtype);
  const Tensor y = allocate({count}, {.dtype = DType::f64});
  const double intervals = static_cast<double>(std::max<Dim>(count - 1, 1));
  double place = 0;
  for (double& value : write_host<double>(y)) value = std::lerp(first, last, place++ / intervals);
  return to_device(cast(y, options.dtype), options.device);
}

Tensor eye(Dim size, const TensorOptions& options, Where where) {
  const Frame frame("eye", where);
  require(size >= 0, "the size must not be negative, as {} is", size);
  return one_hot(arange(0, size, options.device), size, options.dtype);
}

Tensor detail::copy_from_host(const void* values, Dim count, DType dtype, const Shape& shape,
                              Where where) {
  const Frame frame("from_values", where);
  Tensor y = allocate(resolve_shape(shape, {count}), {.dtype = dtype});
  backend(y).upload(values, view(y));
  return y;
}

Tensor detail::wrap_host(void* values, DType dtype, const Shape& shape, Where where) {
  const Frame frame("wrap", where);
  require(shape.numel() == 0 || values != nullptr, "the buffer for shape {} is null", shape);
  return make_tensor(
      {std::make_shared<Storage>(Access::backend(cpu()), static_cast<std::byte*>(values)), dtype,
       shape, contiguous_strides(shape)});
}

}  // namespace reel
