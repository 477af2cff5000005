#pragma once

#include <cstddef>
#include <memory>

#include "reel/dtype.hpp"
#include "reel/shape.hpp"

namespace reel::detail {

struct Packing;

/// An array as a back end sees it. Strides are in elements, and may be zero or negative.
struct View {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  Shape shape{};
  Shape strides{};
  /// False for an optional argument that was left out.
  bool present = false;
  /// This keeps memory that may move where it is. See packable_memory.hpp.
  std::shared_ptr<std::byte> hold{};
  /// Only a weight can have one, in a product or a look-up.
  /// The strides then say only whether it is transposed.
  const Packing* packing = nullptr;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

constexpr Dim ceil_div(Dim count, Dim block) { return (count + block - 1) / block; }
constexpr Dim round_up(Dim count, Dim block) { return ceil_div(count, block) * block; }

}  // namespace reel::detail
