#include <numeric>
#include <vector>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/sparse_product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A matrix in compressed sparse rows (CSR). Within a row, the entries keep their order.
template <class T>
class SparseRows {
 public:
  struct Entry {
    Dim column;
    T weight;
  };

  SparseRows(std::span<const View, 3> matrix, Dim count)
      : starts_(count + 2), entries_(matrix[0].shape.numel()) {
    const Dim* rows = matrix[0].as<Dim>();
    for (Dim i = 0; i < std::ssize(entries_); ++i) ++starts_[rows[i] + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Dim i = 0; i < std::ssize(entries_); ++i) {
      entries_[starts_[rows[i] + 1]++] = {matrix[1].as<Dim>()[i], matrix[2].as<T>()[i]};
    }
  }

  HWY_INLINE std::span<const Entry> operator[](Dim row) const {
    return {entries_.data() + starts_[row], entries_.data() + starts_[row + 1]};
  }

 private:
  std::vector<Dim> starts_;
  std::vector<Entry> entries_;
};

/// Along the last axis, `Count` lines share each entry that is read.
template <int Count, class T>
HWY_INLINE void map_lines(const SparseRows<T>& matrix, const T* x, Dim length, T* y, Dim outputs) {
  for (Dim row = 0; row < outputs; ++row) {
    std::array<T, Count> sums{};
    for (const auto& entry : matrix[row]) {
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) sums[i] += entry.weight * x[i * length + entry.column];
    }
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) y[i * outputs + row] = sums[i];
  }
}

template <class T>
void sparse_product_as(const View& x, std::span<const View, 3> entries, const View& out) {
  const Dim length = x.shape[1];
  const Dim outputs = out.shape[1];
  const Dim inner = x.shape[2];
  const SparseRows<T> matrix(entries, outputs);
  if (inner == 1) {
    constexpr int together = 8;
    const Dim per_task = round_up(rows_per_task(std::max(length, outputs)), together);
    return parallel_blocks(x.shape[0], per_task, [&](Dim line, Dim end) {
      const auto run = [&](auto count) {
        for (; line + count <= end; line += count) {
          map_lines<decltype(count)::value>(matrix, x.as<T>() + line * length, length,
                                            out.as<T>() + line * outputs, outputs);
        }
      };
      run(std::integral_constant<int, together>{});
      run(std::integral_constant<int, 1>{});
    });
  }
  parallel_blocks(x.shape[0] * outputs, rows_per_task(inner), [&](Dim begin, Dim end) {
    for (Dim line = begin; line < end; ++line) {
      const T* from = x.as<T>() + line / outputs * length * inner;
      T* to = out.as<T>() + line * inner;
      for_each_vector<T>(0, inner, [=, row = matrix[line % outputs]](auto at) {
        Vec<T> sum = splat<T>(0);
        for (const auto& entry : row) {
          sum = hn::MulAdd(hn::Set(Tag<T>{}, entry.weight), at.load(from + entry.column * inner),
                           sum);
        }
        at.store(sum, to);
      });
    }
  });
}

void sparse_product(const View& x, std::span<const View, 3> matrix, const View& out) {
  with_floating_type(x.dtype, [&]<class T>(T) { sparse_product_as<T>(x, matrix, out); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(sparse_product);

void sparse_product(const View& x, std::span<const View, 3> matrix, const View& out) {
  HWY_DYNAMIC_DISPATCH(sparse_product)(x, matrix, out);
}

}  // namespace reel::detail::host
#endif
