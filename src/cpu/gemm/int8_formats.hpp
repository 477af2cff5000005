#pragma once

#include <algorithm>
#include <array>

#include "reel/dtype.hpp"
#include "reel/shape.hpp"

// The quantized dtypes that have integer kernels, each by a reader in block_readers.hpp. Any other
// is decoded and multiplied in f32.
namespace reel::detail::host {

struct Int8Format {
  DType dtype;
  /// A block is so many bytes of f16, then words, and then perhaps one more f16.
  Dim leading_half_bytes;
  /// The scales within a run of 32 weights.
  int scales_in_run = 1;
};

inline constexpr auto int8_formats = std::to_array<Int8Format>({
    {DType::q8_0, 2},
    {DType::q4_0, 2},
    {DType::q4_1, 4},
    {DType::q5_0, 2},
    {DType::q5_1, 4},
    {DType::q4_k, 4},
    {DType::q5_k, 4},
    {DType::q6_k, 0, 2},
});

/// Null if the dtype has no integer kernel.
constexpr const Int8Format* int8_format(DType dtype) {
  const auto* row = std::ranges::find(int8_formats, dtype, &Int8Format::dtype);
  return row != int8_formats.end() ? row : nullptr;
}

}  // namespace reel::detail::host
