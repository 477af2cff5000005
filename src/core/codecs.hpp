#pragma once

#include <cstddef>

#include "reel/dtype.hpp"
#include "reel/shape.hpp"

namespace reel::detail {

/// Converts `count` adjacent elements between a storage dtype and its `compute_dtype`, in host
/// memory. Floats round to the nearest, and on a tie to the even one; integers saturate.
struct Codec {
  void (*decode)(const std::byte* stored, Dim count, std::byte* wide);
  void (*encode)(const std::byte* wide, Dim count, std::byte* stored);
};

}  // namespace reel::detail
