#include "cpu/decoding_kernels.hpp"
#include "cpu/paths.hpp"
#include "cpu/product.hpp"
#include "cpu/runs.hpp"
#include "cpu/settings.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/few_rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_bf16.hpp"

// With few rows, a linear layer takes as long as reading its weight does. So the weight is read
// once, where it lies, and each result is the dot product of two rows.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// The rows of the weight that are read side by side.
constexpr int streams = 4;
/// The rows of x whose sums fit in the registers.
constexpr int most_rows = lanes<float> >= 16 ? 4 : 2;

template <class W>
struct Dots {
  Dim depth;
  Matrix<const float> x;
  Matrix<const W> weight;
  const float* bias;
  Matrix<float> out;

  /// The results at `columns`, for `Rows` rows from `row` on.
  template <int Rows>
  void compute(Dim row, const std::array<Dim, streams>& columns) const {
    Vec<float> sums[Rows][streams];
    const W* weights[streams];
#pragma GCC unroll 4
    for (int j = 0; j < streams; ++j) {
      weights[j] = weight.at(columns[j], 0);
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) sums[i][j] = splat<float>(0);
    }
    const float* first = x.at(row, 0);
    for_each_vector<float>(0, depth, [&](auto at) {
#pragma GCC unroll 4
      for (int j = 0; j < streams; ++j) {
        fetch_ahead(weights[j] + at.index);
        const Vec<float> part = load_widened(at, weights[j]);
#pragma GCC unroll 4
        for (int i = 0; i < Rows; ++i) {
          sums[i][j] = hn::MulAdd(at.load(first + i * x.row_stride), part, sums[i][j]);
        }
      }
    });
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < streams; ++j) {
        const float total = hn::GetLane(hn::SumOfLanes(Tag<float>{}, sums[i][j]));
        *out.at(row + i, columns[j]) = bias != nullptr ? total + bias[columns[j]] : total;
      }
    }
  }

  template <int Rows = most_rows>
  void compute_rows(Dim row, Dim end, const std::array<Dim, streams>& columns) const {
    for (; row + Rows <= end; row += Rows) compute<Rows>(row, columns);
    if constexpr (Rows > 1) compute_rows<Rows - 1>(row, end, columns);
  }

  /// Each stream goes through its own part of the columns, so that it is one long run of memory.
  void compute_columns(Dim rows, Dim begin, Dim end) const {
    const Dim part = ceil_div(end - begin, streams);
    for (Dim step = 0; step < part; ++step) {
      std::array<Dim, streams> columns;
      for (int j = 0; j < streams; ++j) columns[j] = std::min(begin + j * part + step, end - 1);
      compute_rows(0, rows, columns);
    }
  }
};

template <class W>
void linear_as(const View& x, const View& weight, const View& bias, const View& out) {
  const Dots<W> dots{x.shape[1],
                     {x.as<float>(), x.strides[0]},
                     {weight.as<W>(), weight.strides[0]},
                     bias.present ? bias.as<float>() : nullptr,
                     {out.as<float>(), out.strides[0]}};
  // Long tasks, as each starts its streams anew, but enough of them to even out the threads.
  constexpr Dim least_weights = Dim{1} << 15;
  constexpr Dim most_weights = Dim{1} << 20;
  const Dim columns = weight.shape[0];
  const Dim share = columns * dots.depth / available_threads();
  const Dim per_task = ceil_div(std::clamp(share, least_weights, most_weights), dots.depth);
  parallel_blocks(columns, round_up(per_task, 16), [&](Dim begin, Dim end) {
    const FlushSubnormals flush;
    dots.compute_columns(x.shape[0], begin, end);
  });
}

void few_rows_linear(const View& x, const View& weight, const View& bias, const View& out) {
  if (weight.dtype == DType::bf16) return linear_as<Bf16>(x, weight, bias, out);
  linear_as<float>(x, weight, bias, out);
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(few_rows_linear);

bool has_few_rows(const View& x, const View& weight, Precision precision) {
  constexpr Dim few = 16;
  const Dim rows = x.shape[0];
  if (x.dtype != DType::f32 || rows > few || x.shape[1] == 0) return false;
  if (x.strides[1] != 1 || weight.strides[1] != 1) return false;
  const Engine engine = engine_for(x.dtype, precision, rows, weight.shape[0]);
  if (engine == Engine::bf16 || engine == Engine::emulated_bf16) return false;
  return weight.dtype == DType::bf16 || (has_tile_kernel() && !blas_only());
}

void few_rows_linear(const View& x, const View& weight, const View& bias, const View& out) {
  ++times_taken(Path::few_rows);
  HWY_DYNAMIC_DISPATCH(few_rows_linear)(x, weight, bias, out);
}

}  // namespace reel::detail::host
#endif
