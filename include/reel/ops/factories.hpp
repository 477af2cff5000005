#pragma once

#include <vector>

#include "reel/tensor.hpp"

namespace reel {

/// Throws if the dtype cannot hold `value`.
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {}, Where where = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {}, Where where = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {}, Where where = {});

/// With the shape, dtype and device of x.
Tensor full_like(const Tensor& x, Scalar value, Where where = {});
Tensor zeros_like(const Tensor& x, Where where = {});
Tensor ones_like(const Tensor& x, Where where = {});

/// The i64 numbers from `start` up to, and without, `stop`.
Tensor arange(Dim start, Dim stop, Device device = cpu(), Where where = {});

/// `count` evenly spaced numbers from `first` to `last`, both included.
Tensor linspace(double first, double last, Dim count, const TensorOptions& options = {},
                Where where = {});

/// The identity matrix.
Tensor eye(Dim size, const TensorOptions& options = {}, Where where = {});

namespace detail {
Tensor copy_from_host(const void* values, Dim count, DType dtype, const Shape& shape, Where where);
Tensor wrap_host(void* values, DType dtype, const Shape& shape, Where where);
template <class T>
concept NarrowInteger = std::is_integral_v<T> && !Element<T> && sizeof(T) < sizeof(Dim);
}  // namespace detail

/// A CPU tensor with a copy of `values`, in row-major order. One size in `shape` may be -1, as
/// in `reshape`. The dtype is T's: `from_values<float>({1, 2, 3, 4}, {2, 2})`.
template <Element T>
Tensor from_values(const std::vector<T>& values, const Shape& shape = {-1}, Where where = {}) {
  const auto count = static_cast<Dim>(values.size());
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<char> bytes(values.begin(), values.end());
    return detail::copy_from_host(bytes.data(), count, DType::boolean, shape, where);
  } else {
    return detail::copy_from_host(values.data(), count, dtype_of<T>(), shape, where);
  }
}

/// The same as i64, from narrower integers such as `int` labels or `unsigned char` pixels.
template <detail::NarrowInteger T>
Tensor from_values(const std::vector<T>& values, const Shape& shape = {-1}, Where where = {}) {
  return from_values(std::vector<Dim>(values.begin(), values.end()), shape, where);
}

/// A CPU tensor over the caller's row-major buffer, with no copy. The buffer must outlive the
/// tensor, its views and any graph that saved it.
template <Element T>
Tensor wrap(T* values, const Shape& shape, Where where = {}) {
  return detail::wrap_host(values, dtype_of<T>(), shape, where);
}

}  // namespace reel
