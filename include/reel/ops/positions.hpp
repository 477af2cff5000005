#pragma once

#include <vector>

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

/// The rules of RoPE scaling. A row's length is its largest position, plus 1.
enum class RotaryRule {
  /// Linear scaling, or with an `original_length` Llama 3's, which blends by the number of turns.
  linear,
  /// YaRN blends by the pair's index.
  yarn,
  /// Dynamic NTK scaling raises the base for a row that is longer than `original_length`.
  dynamic,
  /// LongRoPE slows each pair by its short factor, or by its long one in such a row.
  long_rope,
};

/// Slows rotary positions down by `factor`, for texts longer than a model was first trained on.
struct RotaryScaling {
  double factor = 1;
  /// With 0, every pair is slowed. Otherwise a pair that makes at most `low_turns` turns in this
  /// length is slowed, one that makes at least `high_turns` is not, and those between are blended.
  Dim original_length = 0;
  double low_turns = 1;
  double high_turns = 4;
  RotaryRule rule = RotaryRule::linear;
  /// Multiplies the cosines and the sines, and so the scores by its square.
  double attention_factor = 1;
  /// YaRN's blend starts and ends at whole pairs.
  bool truncate = true;
  /// LongRoPE's factors, one for each pair, which take the place of `factor`.
  std::vector<double> short_factors{};
  std::vector<double> long_factors{};

  friend bool operator==(const RotaryScaling&, const RotaryScaling&) = default;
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
