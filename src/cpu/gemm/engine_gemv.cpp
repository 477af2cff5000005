#include "cpu/gemm/engine_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_gemv.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/write_back.hpp"
#include "cpu/simd/widen.hpp"

// With few rows, a linear layer takes as long as reading its weight does. So GEMV packs nothing: it
// reads the weight once, where it lies, and each result is the dot product of two rows.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// This many rows of the weight are read side by side.
constexpr int streams = 4;
/// The sums of this many rows of the left factor fit in the registers.
constexpr int most_rows = lanes<float> >= 16 ? 4 : 2;

template <class W>
struct Gemv {
  Gemm<float> p;
  /// The weight is the right factor transposed: [columns, depth].
  Matrix<const W> weight;

  /// Computes the results at `columns`, for `Rows` rows from `row` on.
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
    const float* first = p.left.at(row, 0);
    for_each_vector<float>(0, p.depth, [&](auto at) {
#pragma GCC unroll 4
      for (int j = 0; j < streams; ++j) {
        prefetch_ahead(weights[j] + at.index);
        const Vec<float> part = load_widened(at, weights[j]);
#pragma GCC unroll 4
        for (int i = 0; i < Rows; ++i) {
          sums[i][j] = hn::MulAdd(at.load(first + i * p.left.row_stride), part, sums[i][j]);
        }
      }
    });
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < streams; ++j) {
        write_element(p, row + i, columns[j],
                      hn::GetLane(hn::SumOfLanes(Tag<float>{}, sums[i][j])));
      }
    }
  }

  template <int Rows = most_rows>
  void compute_rows(Dim row, Dim end, const std::array<Dim, streams>& columns) const {
    for (; row + Rows <= end; row += Rows) compute<Rows>(row, columns);
    if constexpr (Rows > 1) compute_rows<Rows - 1>(row, end, columns);
  }

  /// Each stream goes through its own part of the columns, so that it is one long run of memory.
  /// Spare streams repeat the last column, so the addend must not be the result itself.
  void run() const {
    const Dim part = ceil_div(p.columns, streams);
    for (Dim step = 0; step < part; ++step) {
      std::array<Dim, streams> columns;
      for (int j = 0; j < streams; ++j) columns[j] = std::min(j * part + step, p.columns - 1);
      compute_rows(0, p.rows, columns);
    }
  }
};

void gemv(const Gemm<float>& p) {
  if (!p.has_stored_right()) return Gemv<float>{p, {p.right.data, p.right.column_stride}}.run();
  with_widenable_type(p.stored_right.dtype, [&]<class W>(W) {
    Gemv<W>{p, p.stored_right.as<W>().transposed()}.run();
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(gemv);

void gemv(const Gemm<float>& gemm, const RowScheduler* /*scheduler*/, const Prefetcher& /*next*/) {
  HWY_DYNAMIC_DISPATCH(gemv)(gemm);
}

}  // namespace reel::detail::host
#endif
