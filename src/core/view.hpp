#pragma once

#include <cstddef>

#include "reel/dtype.hpp"
#include "reel/shape.hpp"

namespace reel::detail {

/// An array as a back end sees it. Strides are in elements, and may be zero or negative.
struct View {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  Shape shape{};
  Shape strides{};
  /// False for an optional argument that was left out.
  bool present = false;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

constexpr Dim ceil_div(Dim count, Dim block) { return (count + block - 1) / block; }
constexpr Dim round_up(Dim count, Dim block) { return ceil_div(count, block) * block; }

}  // namespace reel::detail
