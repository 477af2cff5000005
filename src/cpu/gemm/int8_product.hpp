#pragma once

#include <array>
#include <cstdint>

#include "cpu/gemm/matrix.hpp"

// A linear layer with a quantized weight rounds its input to int8, and multiplies in integers. Each
// run of 32 products is summed exactly, and the runs are then added in order, in f32. So a result's
// bits depend on its row and its column alone.
namespace reel::detail::host {

constexpr Dim int8_run = 32;
/// One pass over a panel serves up to so many rows of the input.
constexpr Dim most_int8_rows = 48;

/// 32 neighbours of an input's row, each of which is about scale * code.
struct RoundedRun {
  /// Four codes are in a word. They lie within +-127.
  std::array<std::uint32_t, int8_run / 4> words;
  float scale;
  /// Their sum, which a weight's offset multiplies.
  float total;
  /// The integer sums start from these, which takes the weight's zero off its unsigned codes. A
  /// format with a scale for each 16 weights needs both.
  std::array<std::int32_t, 2> start;
};

/// out = x weight^T + addend, for some rows of x and some panels of the weight.
struct Int8Product {
  /// [depth / 32, rows], and room for 16 more.
  const RoundedRun* x;
  const std::byte* panels;
  DType dtype;
  Dim rows, columns, depth;
  Matrix<float> out, addend;
};

/// An int8 engine's functions, for the vector target that is running.
struct Int8Kernels {
  /// The rows of x have stride 1.
  void (*round)(Matrix<float> x, Dim rows, Dim depth, DType weight, RoundedRun* to);
  void (*multiply)(const Int8Product& product);
};

struct GemmBatch;

/// Cuts a single product, whose right factor's blocks lie along the depth, into tasks.
void multiply_in_int8(const Int8Kernels& kernels, const GemmBatch& batch);

}  // namespace reel::detail::host
