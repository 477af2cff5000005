#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "reel/device.hpp"
#include "reel/dtype.hpp"
#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel {

namespace detail {
struct TensorImpl;
}

/// A shared handle to an array. Copying a Tensor copies the handle; `clone` copies the values.
class Tensor {
 public:
  /// No tensor at all, which is how an optional argument is left out.
  Tensor() = default;

  bool defined() const { return impl_ != nullptr; }

  // Each of these throws if the tensor is not defined.
  const Shape& shape() const;
  /// The distance between neighbours along each axis, in elements.
  const Shape& strides() const;
  DType dtype() const;
  Device device() const;
  TensorOptions options() const { return {dtype(), device()}; }
  Dim rank() const { return shape().size(); }
  Dim numel() const { return shape().numel(); }
  /// The size of one axis. A negative axis counts from the end.
  Dim size(Dim axis, Where where = {}) const;
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const;

  /// Whether ops on this tensor are recorded on the tape. False if it is not defined.
  bool requires_grad() const;

  /// Whether both handles refer to the very same tensor.
  bool is(const Tensor& other) const { return impl_ == other.impl_; }

  /// The only element. Converts to T, but throws rather than drop a fraction.
  template <Element T>
  T item(Where where = {}) const;

  /// All elements in row-major order, converted as by `item`.
  template <Element T>
  std::vector<T> to_vector(Where where = {}) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::TensorImpl> impl_;
};

/// An argument that may be a tensor or a C++ number, which takes the other argument's dtype.
/// It also notes the caller's line, since an operator can have no default argument.
class Operand {
 public:
  Operand(const Tensor& tensor, Where where = {}) : tensor_(&tensor), where_(where) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number, Where where = {})
      : number_(number), where_(where) {}

 private:
  friend struct detail::Access;
  const Tensor* tensor_ = nullptr;
  Scalar number_ = 0;
  Where where_;
};

/// The values, with long axes elided, then the dtype and shape.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& out, const Tensor& x);

}  // namespace reel
