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

/// Slows rotary positions down by `factor`, for texts longer than a model was first trained on.
struct RotaryScaling {
  double factor = 1;
  /// With 0, every pair is slowed. Otherwise the rule is Llama 3's: a pair that makes at most
  /// `low_turns` turns in this length is slowed, one that makes at least `high_turns` is not, and
  /// the frequencies between them are blended.
  Dim original_length = 0;
  double low_turns = 1;
  double high_turns = 4;
};

struct RotationOptions {
  double base = 10000;
  bool interleaved = false;
  DType dtype = DType::f32;
  RotaryScaling scaling{};
};

/// For i64 positions [..., length], turns pair c by position * base^(-2c / dims).
Rotation rotation(const Tensor& positions, Dim dims, const RotationOptions& options = {},
                  Where where = {});

/// Turns the first `dims` channels of x [..., length, width] in pairs, and keeps the rest.
/// The rotation's leading axes must broadcast to x's.
Tensor rotary(const Tensor& x, const Rotation& rotation, Where where = {});

}  // namespace reel
