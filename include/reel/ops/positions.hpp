#pragma once

#include "reel/tensor.hpp"

namespace reel {

/// The position encodings of "Attention Is All You Need": i64 positions [...] as [..., dim],
/// with sines in the even channels and cosines in the odd.
Tensor sinusoids(const Tensor& positions, Dim dim, DType dtype = DType::f32, Where where = {});

/// The constant angles of rotary positions, made once for the queries and keys of every layer.
struct Rotation {
  /// [..., length, dims / 2].
  Tensor cos{};
  Tensor sin{};
  /// Pair each channel with its neighbour, rather than channel c with c + dims / 2.
  bool interleaved = false;
};

struct RotationOptions {
  double base = 10000;
  bool interleaved = false;
  DType dtype = DType::f32;
};

/// For i64 positions [..., length], turns pair c by position * base^(-2c / dims).
Rotation rotation(const Tensor& positions, Dim dims, const RotationOptions& options = {},
                  Where where = {});

/// Turns the first `dims` channels of x [..., length, width] in pairs, and keeps the rest.
/// The rotation's leading axes must broadcast to x's.
Tensor rotary(const Tensor& x, const Rotation& rotation, Where where = {});

}  // namespace reel
