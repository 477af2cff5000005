#include <cblas.h>
#include <omp.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <optional>

#include "cpu/allocator.hpp"
#include "cpu/product.hpp"

namespace reel::detail::host {
namespace {

/// Keeps OpenBLAS on the calling thread for one call, as its own threads would change the bits.
/// Which of its three builds was loaded is known only at run time.
class SingleThreaded {
 public:
  SingleThreaded() {
    static const int build = openblas_get_parallel();
    static std::mutex serial_build;
    if (build == OPENBLAS_SEQUENTIAL) {
      // This build gives wrong products when two threads are in it.
      lock_ = std::unique_lock(serial_build);
    } else if (build == OPENBLAS_OPENMP) {
      omp_threads_ = omp_get_max_threads();
      omp_set_num_threads(1);
    } else if (openblas_get_num_threads() != 1) {
      openblas_set_num_threads(1);
    }
  }
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
  ~SingleThreaded() {
    if (omp_threads_ > 0) omp_set_num_threads(omp_threads_);
  }

 private:
  std::unique_lock<std::mutex> lock_;
  int omp_threads_ = 0;
};

/// A matrix as BLAS takes it. One whose strides BLAS cannot express is copied.
template <class T>
class Factor {
 public:
  Factor(const Matrix<T>& x, Dim rows, Dim columns) : data(x.data) {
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

/// Rows and columns are few enough for BLAS's integers, since the caller cuts tiles.
template <class T>
void product_by(const auto& gemm, const Product<T>& p) {
  if (p.rows > 1 && p.out.row_stride > std::numeric_limits<blasint>::max()) {
    for (Dim i = 0; i < p.rows; ++i) product_by(gemm, p.part(i, 0, 1, p.columns));
    return;
  }
  for (Dim i = 0; p.addend.data != nullptr && p.addend.data != p.out.data && i < p.rows; ++i) {
    std::copy_n(p.addend.at(i, 0), p.columns, p.out.at(i, 0));
  }
  const auto narrow = [](Dim size) { return static_cast<blasint>(size); };
  constexpr Dim deepest = Dim{1} << 14;
  for (Dim k = 0; k < p.depth; k += deepest) {
    const Dim depth = std::min(deepest, p.depth - k);
    const Factor<T> left(p.left.from(0, k), p.rows, depth);
    const Factor<T> right(p.right.from(k, 0), depth, p.columns);
    const SingleThreaded single_threaded;
    gemm(CblasRowMajor, left.order, right.order, narrow(p.rows), narrow(p.columns), narrow(depth),
         1, left.data, left.leading, right.data, right.leading,
         k > 0 || p.addend.data != nullptr ? 1 : 0, p.out.data,
         narrow(p.rows == 1 ? p.columns : p.out.row_stride));
  }
}

}  // namespace

void blas_product(const Product<float>& product) { product_by(cblas_sgemm, product); }
void blas_product(const Product<double>& product) { product_by(cblas_dgemm, product); }

const char* blas_kernel_name() { return openblas_get_corename(); }

}  // namespace reel::detail::host
