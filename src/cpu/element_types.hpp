#pragma once

#include <cstdint>

#include "core/require.hpp"

// These turn a dtype into the C++ type of a kernel. Each refuses a dtype that it has no type for.
namespace reel::detail::host {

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

/// This serves kernels that only move elements. A storage dtype goes as an integer of its size.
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

}  // namespace reel::detail::host
