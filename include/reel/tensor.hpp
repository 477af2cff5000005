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

  // Each of these throws if the tensor is not defined. The two references last as long as any
  // handle to this tensor, so copy the shape of a temporary: `const Shape s = f().shape()`.
  const Shape& shape() const REEL_LIFETIMEBOUND;
  /// The distance between neighbours along each axis, in elements.
  const Shape& strides() const REEL_LIFETIMEBOUND;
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

  /// The only element. Any dtype can be read as float or double, and booleans and integers as Dim.
  /// Other conversions throw: cast first.
  template <Element T>
  T item(Where where = {}) const {
    return read_item<T>(where);
  }

  /// All elements in row-major order, converted as by `item`.
  template <Element T>
  std::vector<T> to_vector(Where where = {}) const {
    return read_all<T>(where);
  }

 private:
  friend struct detail::Access;

  // A template in the library has no constraint, as compilers spell those differently in symbols.
  template <class T>
  T read_item(Where where) const;
  template <class T>
  std::vector<T> read_all(Where where) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// An argument that may be a tensor or a C++ number, which takes the other argument's dtype.
/// It also notes the caller's line, since an operator can have no default argument.
/// Like a string_view it only refers to its tensor, so it is for parameters alone.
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
