#pragma once

#include <cstddef>

#include "reel/dtype.hpp"
#include "reel/shape.hpp"

namespace reel::detail {

struct BlockFormat;

/// Converts `count` adjacent elements between a storage dtype and its `compute_dtype`, in host
/// memory. Floats round to the nearest, and on a tie to the even one; integers saturate. The codecs
/// are in src/dtypes/.
struct Codec {
  void (*decode)(const std::byte* stored, Dim count, std::byte* wide);
  void (*encode)(const std::byte* wide, Dim count, std::byte* stored);
  /// A quantized dtype has one, and its counts are whole blocks.
  const BlockFormat* blocks = nullptr;
};

}  // namespace reel::detail
