#pragma once

#include <array>
#include <initializer_list>

#include "core/function_ref.hpp"
#include "core/require.hpp"
#include "core/view.hpp"
#include "cpu/threads.hpp"

namespace reel::detail::host {

/// `count` evenly spaced elements of each of a few views.
struct Run {
  static constexpr std::size_t most_views = 4;

  template <class T>
  T* first(std::size_t view) const {
    return reinterpret_cast<T*>(data[view]);
  }

  std::array<std::byte*, most_views> data;
  /// In elements.
  std::array<Dim, most_views> stride;
  Dim count;
};

/// Covers views of one shape with runs, in parallel, in the memory order of the last view.
/// On one thread, the indices along each axis come in ascending order.
void for_each_run(std::initializer_list<const View*> views, FunctionRef<void(const Run&)> body,
                  Dim per_task = grain);

/// Calls body(T{}) for the dtype's C++ type.
template <class Body>
void with_element_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::f32: return body(float{});
    case DType::f64: return body(double{});
    case DType::i64: return body(Dim{});
    case DType::boolean: return body(bool{});
    default: refuse_storage_only(dtype);
  }
}

/// The same for kernels that only move elements. A storage dtype goes as an integer of its size.
template <class Body>
void with_stored_type(DType dtype, const Body& body) {
  if (!is_storage_only(dtype)) return with_element_type(dtype, body);
  switch (size_of(dtype)) {
    case 1: return body(std::uint8_t{});
    case 2: return body(std::uint16_t{});
    case 4: return body(std::uint32_t{});
    case 8: return body(Dim{});
    default: refuse_storage_only(dtype);
  }
}

template <class Body>
void with_floating_type(DType dtype, const Body& body) {
  if (dtype == DType::f32) return body(float{});
  if (dtype == DType::f64) return body(double{});
  if (is_storage_only(dtype)) refuse_storage_only(dtype);
  refuse("the input must be floating, not {}", dtype);
}

/// The offset, in elements, of the `index`-th place in the first `axes` axes of x.
inline Dim offset_of(const View& x, Dim axes, Dim index) {
  Dim offset = 0;
  for (Dim axis = axes - 1; axis >= 0; --axis) {
    offset += index % x.shape[axis] * x.strides[axis];
    index /= x.shape[axis];
  }
  return offset;
}

}  // namespace reel::detail::host
