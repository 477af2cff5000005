#include <algorithm>

#include "cpu/gemm/threading.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"

// Here matmul and linear choose an engine, and decode for it a weight that it cannot read.
namespace reel::detail::host {
namespace {

void multiply_batch(const GemmBatch& batch, Precision precision, bool is_linear);

View part_of_matrix(View x, Dim row, Dim column, Dim rows, Dim columns) {
  if (!x.present) return x;
  x.data += (row * x.strides[0] + column * x.strides[1]) * size_of(x.dtype);
  x.shape = {rows, columns};
  return x;
}

/// Any storage dtype works with any engine in this way. Its codec decodes the weight to f32 a block
/// at a time, so that the weight is never widened whole.
void multiply_decoding(const GemmBatch& whole, Precision precision) {
  constexpr Dim block_elements = Dim{1} << 18;
  constexpr Dim most_depth = Dim{1} << 14;
  constexpr Dim unit = 64;
  const Dim rows = whole.rows;
  const Dim block_depth = std::min(whole.depth, most_depth);
  const Dim block_columns = std::max<Dim>(block_elements / block_depth / unit, 1) * unit;
  // The last block takes in a small rest, which by itself might go to another engine.
  const Dim most_columns = std::min(whole.columns, block_columns + unit / 2);
  const Scratch<float> memory(block_depth * most_columns);
  for (Dim column = 0, columns = 0; column < whole.columns; column += columns) {
    columns = whole.columns - column <= most_columns ? whole.columns - column : block_columns;
    const View out = part_of_matrix(whole.out, 0, column, rows, columns);
    for (Dim k = 0; k < whole.depth; k += block_depth) {
      const Dim depth = std::min(block_depth, whole.depth - k);
      const View decoded{reinterpret_cast<std::byte*>(memory.data()),
                         DType::f32,
                         {depth, columns},
                         whole.right.strides[1] == 1 ? Shape{columns, 1} : Shape{1, depth},
                         true};
      copy(part_of_matrix(whole.right, k, column, depth, columns), decoded);
      multiply_batch({part_of_matrix(whole.left, 0, k, rows, depth), decoded,
                      k > 0 ? out : part_of_matrix(whole.addend, 0, column, rows, columns), out},
                     precision, k == 0);
    }
  }
}

/// A linear layer's product is a single one, and its addend is a bias or absent.
void multiply_batch(const GemmBatch& batch, Precision precision, bool is_linear) {
  const auto& [left, right, addend, out, count, rows, columns, depth] = batch;
  if (count * rows * columns == 0) return;
  if (depth == 0) return addend.present ? copy(addend, out) : fill(0, out);

  const GemmRequest request{
      .dtype = out.dtype,
      .precision = precision,
      .rows = rows,
      .columns = columns,
      .right_dtype = right.dtype,
      .right_has_unit_stride = right.strides[-2] == 1 || right.strides[-1] == 1,
      .is_rows_by_rows = is_linear && left.strides[-1] == 1 && right.strides[-2] == 1};
  const GemmEngine& engine = engine_for(request);
  if (right.dtype != out.dtype && !engine.reads_stored(request)) {
    return multiply_decoding(batch, precision);
  }
  ++times_taken(engine.path);
  multiply_on_threads(engine, batch);
}

}  // namespace

void matmul(const View& a, const View& b, const View& out, bool accumulate, Precision precision) {
  const View absent;
  multiply_batch({a, b, accumulate ? out : absent, out}, precision, false);
}

void linear(const LinearCall& call) {
  const View& x = call.x;
  const View& weight = call.weight;
  const View& bias = call.bias;
  const View& out = call.out;
  const Precision precision = call.precision;
  const View transposed{weight.data,
                        weight.dtype,
                        {weight.shape[1], weight.shape[0]},
                        {weight.strides[1], weight.strides[0]},
                        true};
  const View addend{bias.data, bias.dtype, out.shape, {0, 1}, bias.present};
  multiply_batch({x, transposed, addend, out}, precision, true);
}

}  // namespace reel::detail::host
