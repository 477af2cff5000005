#pragma once

#include <cstdint>

#include "reel/dtype.hpp"

// A storage dtype is widenable if kernels can turn it into f32 vectors as they read it. That takes
// a line here and a `load_widened` in widen.hpp. Any other is decoded by its codec.
namespace reel::detail::host {

/// A bf16 is the upper half of an f32.
struct Bf16 {
  std::uint16_t bits = 0;
};

struct F16 {
  std::uint16_t bits = 0;
};

/// Calls body(T{}) for the type of the dtype's elements, and returns whether it is widenable.
template <class Body>
bool with_widenable_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::bf16: body(Bf16{}); return true;
    case DType::f16: body(F16{}); return true;
    default: return false;
  }
}

inline bool is_widenable(DType dtype) {
  return with_widenable_type(dtype, [](auto /*element*/) {});
}

}  // namespace reel::detail::host
