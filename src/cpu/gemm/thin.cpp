#include "cpu/gemm/thin.hpp"

#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"

// GEMV wants the vectors on the left, and a depth that one thread can take. Here a thin product is
// transposed and cut to suit it.
namespace reel::detail::host {
namespace {

constexpr Dim least_thin_side = 16;
constexpr Dim least_thin_elements = Dim{1} << 12;

/// Returns the one matrix of a batch.
View only_matrix(const View& x, bool is_transposed) {
  if (!x.present) return x;
  const Dim first = is_transposed ? -1 : -2;
  const Dim second = is_transposed ? -2 : -1;
  return {x.data,
          x.dtype,
          {x.shape[first], x.shape[second]},
          {x.strides[first], x.strides[second]},
          true};
}

/// Returns `count` stretches of a matrix along `axis`, from `first` on, as a batch.
View stretches_of(const View& x, Dim axis, Dim first, Dim count, Dim length) {
  return {x.data + first * x.strides[axis] * size_of(x.dtype),
          x.dtype,
          {count, axis == 0 ? length : x.shape[0], axis == 1 ? length : x.shape[1]},
          {length * x.strides[axis], x.strides[0], x.strides[1]},
          true};
}

/// These are contiguous matrices in scratch memory.
class ScratchMatrices {
 public:
  ScratchMatrices(DType dtype, Dim count, Dim rows, Dim columns)
      : dtype_(dtype), rows_(rows), columns_(columns), memory_(count * bytes_each()) {}

  View batch(Dim first, Dim count) const {
    return {memory_.data() + first * bytes_each(),
            dtype_,
            {count, rows_, columns_},
            {rows_ * columns_, columns_, 1},
            true};
  }
  View matrix(Dim index) const { return only_matrix(batch(index, 1), false); }

  /// Sets the matrix after the first `count` to their sum.
  void add_up(Dim count) const {
    const Dim size = rows_ * columns_;
    reduce(Reduce::sum, {memory_.data(), dtype_, {1, count, size}, {count * size, size, 1}, true},
           {matrix(count).data, dtype_, {1, size}, {size, 1}, true});
  }

 private:
  Dim bytes_each() const { return rows_ * columns_ * size_of(dtype_); }

  DType dtype_;
  Dim rows_, columns_;
  Scratch<std::byte> memory_;
};

/// The depth is cut by its length alone, so that the bits do not depend on the threads.
void multiply_in_stretches(const GemmEngine& engine, const View& vectors, const View& matrix,
                           const View& addend, const View& out) {
  const Dim depth = matrix.shape[0];
  // Where the depth runs along memory, each stretch starts the streams anew.
  const Dim length = matrix.strides[0] == 1 ? Dim{1} << 15 : Dim{1} << 10;
  const Dim whole = depth / length;
  const Dim count = ceil_div(depth, length);
  const ScratchMatrices sums(out.dtype, count > 1 ? count + 1 : 1, out.shape[0], out.shape[1]);
  const auto multiply_stretches = [&](Dim first, Dim stretches, Dim each) {
    const View absent;
    multiply_on_threads(engine, {stretches_of(vectors, 1, first * length, stretches, each),
                                 stretches_of(matrix, 0, first * length, stretches, each), absent,
                                 sums.batch(first, stretches)});
  };
  if (whole > 0) multiply_stretches(0, whole, length);
  if (whole < count) multiply_stretches(whole, 1, depth % length);
  if (count > 1) sums.add_up(count);
  const View product = sums.matrix(count > 1 ? count : 0);
  addend.present ? floating_binary(Binary::add, product, addend, out) : copy(product, out);
}

}  // namespace

bool is_thin(const GemmBatch& batch) {
  if (batch.count != 1 || fills_tiles(batch.rows, batch.columns)) return false;
  const Dim many = std::max(batch.rows, batch.columns);
  const Shape& strides = (batch.columns < batch.rows ? batch.left : batch.right).strides;
  return std::min(many, batch.depth) >= least_thin_side &&
         many >= ceil_div(least_thin_elements, batch.depth) &&
         (strides[-2] == 1 || strides[-1] == 1) && batch.left.dtype == batch.out.dtype &&
         batch.right.dtype == batch.out.dtype;
}

void multiply_thin(const GemmEngine& engine, const GemmBatch& batch) {
  const bool is_transposed = batch.columns < batch.rows;
  View vectors = only_matrix(is_transposed ? batch.right : batch.left, is_transposed);
  const View matrix = only_matrix(is_transposed ? batch.left : batch.right, is_transposed);
  const bool must_copy = matrix.strides[0] == 1 && vectors.strides[1] != 1;
  const ScratchMatrices consecutive(vectors.dtype, must_copy ? 1 : 0, vectors.shape[0],
                                    batch.depth);
  if (must_copy) {
    copy(vectors, consecutive.matrix(0));
    vectors = consecutive.matrix(0);
  }
  multiply_in_stretches(engine, vectors, matrix, only_matrix(batch.addend, is_transposed),
                        only_matrix(batch.out, is_transposed));
}

}  // namespace reel::detail::host
