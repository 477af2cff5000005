#include <cblas.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "core/require.hpp"
#include "core/system_error.hpp"
#include "cpu/gemm/engine_functions.hpp"
#include "cpu/gemm/openblas_gate.hpp"
#include "cpu/memory/allocator.hpp"

namespace reel::detail::host {
namespace {

/// A BlasOperand is a matrix as BLAS takes it. One whose strides BLAS cannot express is copied.
template <class T>
class BlasOperand {
 public:
  BlasOperand(const Matrix<T>& x, Dim rows, Dim columns) : data(x.data) {
    if (lies_in_rows(x, rows, columns)) return;
    order = CblasTrans;
    if (lies_in_rows(x.transposed(), columns, rows)) return;
    T* to = copy_.emplace(rows * columns).data();
    data = to;
    order = CblasNoTrans;
    leading = static_cast<blasint>(columns);
    for (Dim i = 0; i < rows; ++i) {
      for (Dim j = 0; j < columns; ++j) *to++ = *x.at(i, j);
    }
  }

  const T* data;
  CBLAS_TRANSPOSE order = CblasNoTrans;
  blasint leading = 0;

 private:
  bool lies_in_rows(const Matrix<T>& x, Dim lines, Dim length) {
    const Dim stride = lines == 1 ? length : x.row_stride;
    leading = static_cast<blasint>(stride);
    return (length == 1 || x.column_stride == 1) && stride >= length && stride == leading;
  }

  std::optional<Scratch<T>> copy_;
};

/// This stands in where the system refuses OpenBLAS its buffer. On some CPUs OpenBLAS does products
/// up to this size without one, so they must not be refused.
template <class T>
void multiply_without_buffer(const Gemm<T>& p) {
  constexpr Dim most_multiplications = 1'000'000;
  if (p.depth > most_multiplications / (p.rows * p.columns)) {
    fail_in_system(fmt::format(
        "out of memory: the system refused the {} bytes of address space that OpenBLAS needs",
        blas_buffer_bytes));
  }
  for (Dim i = 0; i < p.rows; ++i) {
    for (Dim j = 0; j < p.columns; ++j) {
      double sum = p.addend.data != nullptr ? *p.addend.at(i, j) : 0;
      for (Dim k = 0; k < p.depth; ++k) sum += double{*p.left.at(i, k)} * *p.right.at(k, j);
      *p.out.at(i, j) = static_cast<T>(sum);
    }
  }
}

/// Rows and columns are few enough for BLAS's integers, since the caller cuts tiles.
template <class T>
void multiply_with(const auto& gemm, const Gemm<T>& p) {
  if (p.rows > 1 && p.out.row_stride > std::numeric_limits<blasint>::max()) {
    for (Dim i = 0; i < p.rows; ++i) multiply_with(gemm, p.part(i, 0, 1, p.columns));
    return;
  }
  for (Dim i = 0; p.addend.data != nullptr && p.addend.data != p.out.data && i < p.rows; ++i) {
    std::copy_n(p.addend.at(i, 0), p.columns, p.out.at(i, 0));
  }
  const auto narrow = [](Dim size) { return static_cast<blasint>(size); };
  constexpr Dim deepest = Dim{1} << 14;
  for (Dim k = 0; k < p.depth; k += deepest) {
    const Dim depth = std::min(deepest, p.depth - k);
    const BlasOperand<T> left(p.left.from(0, k), p.rows, depth);
    const BlasOperand<T> right(p.right.from(k, 0), depth, p.columns);
    const BlasPermit permit;
    // Once OpenBLAS has a buffer it keeps it, so only the first block can be refused.
    if (!permit.is_granted()) return multiply_without_buffer(p);
    gemm(CblasRowMajor, left.order, right.order, narrow(p.rows), narrow(p.columns), narrow(depth),
         1, left.data, left.leading, right.data, right.leading,
         k > 0 || p.addend.data != nullptr ? 1 : 0, p.out.data,
         narrow(p.rows == 1 ? p.columns : p.out.row_stride));
  }
}

}  // namespace

void openblas_sgemm(const Gemm<float>& gemm, const RowScheduler* /*scheduler*/,
                    const Prefetcher& /*next*/) {
  multiply_with(cblas_sgemm, gemm);
}
void openblas_dgemm(const Gemm<double>& gemm, const RowScheduler* /*scheduler*/,
                    const Prefetcher& /*next*/) {
  multiply_with(cblas_dgemm, gemm);
}

const char* openblas_kernel_name() { return openblas_get_corename(); }

}  // namespace reel::detail::host
