#pragma once

#include <array>
#include <cstddef>

#include "reel/shape.hpp"

namespace reel::detail {

/// The use of these paths leaves no mark on a result, so only a count can show a test they ran.
enum class Path {
  threaded,
  openblas,
  microkernel,
  gemv,
  int8,
  decode_attention,
  paged_attention,
  write_pages,
  draw_tokens,
  linear,
  packed_weight,
  epilogue,
  gate,
  activation,
  activation_backward,
  dropout,
  rotary,
  norm,
  norm_backward,
  cross_entropy,
  cross_entropy_backward,
  attention,
  attention_backward,
  sum_squares,
  adam,
  descend,
  formula,
  moments,
  sparse_product,
  window_maxima,
  depthwise,
  count,
};

/// Counts how often the ops called on this thread have taken a path.
inline Dim& times_taken(Path path) {
  static thread_local constinit std::array<Dim, static_cast<std::size_t>(Path::count)> counts{};
  return counts[static_cast<std::size_t>(path)];
}

}  // namespace reel::detail
