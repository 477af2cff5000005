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

HWY_INLINE Vec<double> load_weights(auto at, const double* row) { return at.load(row); }
HWY_INLINE Vec<float> load_weights(auto at, const auto* row) { return load_widened(at, row); }

template <class T, class W>
struct Gemv {
  Gemm<T> p;
  /// The weight is the right factor transposed: [columns, depth].
  Matrix<const W> weight;

  /// Computes the results at `columns`, for `Rows` rows from `row` on.
  template <int Rows>
  void compute(Dim row, const std::array<Dim, streams>& columns) const {
    Vec<T> sums[Rows][streams];
    const W* weights[streams];
#pragma GCC unroll 4
    for (int j = 0; j < streams; ++j) {
      weights[j] = weight.at(columns[j], 0);
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) sums[i][j] = splat<T>(0);
    }
    const T* first = p.left.at(row, 0);
    for_each_vector<T>(0, p.depth, [&](auto at) {
#pragma GCC unroll 4
      for (int j = 0; j < streams; ++j) {
        prefetch_ahead(weights[j] + at.index);
        const Vec<T> part = load_weights(at, weights[j]);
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
        write_element(p, row + i, columns[j], hn::GetLane(hn::SumOfLanes(Tag<T>{}, sums[i][j])));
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

/// Adds `Count` rows of the right factor, `apart` from each other, into each row of the result.
template <int Count, class T>
HWY_INLINE void add_scaled_rows(const Gemm<T>& p, Dim k, Dim apart) {
  for (Dim row = 0; row < p.rows; ++row) {
    Vec<T> scales[Count];
#pragma GCC unroll 4
    for (int j = 0; j < Count; ++j) scales[j] = hn::Set(Tag<T>{}, *p.left.at(row, k + j * apart));
    const T* first = p.right.at(k, 0);
    const Dim distance = apart * p.right.row_stride;
    T* out = p.out.at(row, 0);
    for_each_vector<T>(0, p.columns, [&](auto at) {
      Vec<T> sum = at.load(out);
#pragma GCC unroll 4
      for (int j = 0; j < Count; ++j) {
        at.stream(first + j * distance);
        sum = hn::MulAdd(scales[j], at.load(first + j * distance), sum);
      }
      at.store(sum, out);
    });
  }
}

/// For a right factor with consecutive columns, each stream goes through its own part of the depth.
template <class T>
void sum_scaled_rows(const Gemm<T>& p) {
  for (Dim row = 0; row < p.rows; ++row) {
    for (Dim column = 0; column < p.columns; ++column) write_element<T>(p, row, column, 0);
  }
  const Dim part = p.depth / streams;
  for (Dim k = 0; k < part; ++k) add_scaled_rows<streams>(p, k, part);
  for (Dim k = streams * part; k < p.depth; ++k) add_scaled_rows<1>(p, k, 0);
}

template <class T>
void gemv_as(const Gemm<T>& p) {
  if (p.right.row_stride != 1) return sum_scaled_rows(p);
  Gemv<T, T>{p, {p.right.data, p.right.column_stride}}.run();
}

void gemv(const Gemm<float>& p) {
  if (!p.has_stored_right()) return gemv_as(p);
  with_widenable_type(p.stored_right.dtype, [&]<class W>(W) {
    Gemv<float, W>{p, p.stored_right.as<W>().transposed()}.run();
  });
}

void f64_gemv(const Gemm<double>& p) { gemv_as(p); }

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(gemv);
HWY_EXPORT(f64_gemv);

void gemv(const Gemm<float>& gemm, const RowScheduler* /*scheduler*/, const Prefetcher& /*next*/) {
  HWY_DYNAMIC_DISPATCH(gemv)(gemm);
}
void f64_gemv(const Gemm<double>& gemm, const RowScheduler* /*scheduler*/,
              const Prefetcher& /*next*/) {
  HWY_DYNAMIC_DISPATCH(f64_gemv)(gemm);
}

}  // namespace reel::detail::host
#endif
