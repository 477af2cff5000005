#include <algorithm>

#include "core/codecs.hpp"
#include "cpu/gemm/block_panels.hpp"
#include "cpu/gemm/int8_formats.hpp"
#include "cpu/gemm/thin.hpp"
#include "cpu/gemm/threading.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

// Here matmul and linear choose an engine, and decode for it a weight that it cannot read.
namespace reel::detail::host {
namespace {

/// What a product's engine depends on, beside its factors.
struct Purpose {
  Precision precision;
  /// A linear layer's product is a single one, and its addend is not the result itself.
  bool is_linear = false;
  bool is_batch_invariant = false;
  bool is_exact = false;
};

void multiply_batch(const GemmBatch& batch, Purpose purpose);

View part_of_matrix(View x, Dim row, Dim column, Dim rows, Dim columns) {
  if (!x.present) return x;
  x.data += size_of(x.dtype, row * x.strides[0] + column * x.strides[1]);
  x.shape = {rows, columns};
  return x;
}

/// Runs an epilogue that no product carries, on some columns of its result.
void run_on_threads(const Epilogue& epilogue, Dim column, Dim columns) {
  parallel_blocks(epilogue.out.shape[0], rows_per_task(columns), [&](Dim begin, Dim end) {
    const FlushSubnormals flush;
    epilogue.run({begin, column, end - begin, columns});
  });
}

const WeightPacking& packing_of(const View& weight) {
  return *static_cast<const WeightPacking*>(weight.packing);
}

void read_plain_row(const View& weight, Dim row, Dim first, Dim count, std::byte* to) {
  std::copy_n(weight.data + size_of(weight.dtype, row * weight.shape[1] + first),
              size_of(weight.dtype, count), to);
}

/// Decodes the part of a right factor from (k, column) on. `decoded` lies as that does when plain.
void decode_part(const View& right, Dim k, Dim column, const View& decoded) {
  if (right.packing == nullptr) {
    return copy(part_of_matrix(right, k, column, decoded.shape[0], decoded.shape[1]), decoded);
  }
  // The weight's rows lie along this axis of the factor.
  const Dim axis = right.strides[1] == 1 ? 0 : 1;
  const View weight{right.data, right.dtype, {right.shape[axis], right.shape[1 - axis]}};
  const Dim count = decoded.shape[1 - axis];
  const Dim per_task = round_up(rows_per_task(count), packing_of(right).width);
  parallel_blocks(decoded.shape[axis], per_task, [&](Dim begin, Dim end) {
    const Scratch<std::byte> stored(size_of(right.dtype, count));
    for (Dim row = begin; row < end; ++row) {
      packing_of(right).read_row(weight, (axis == 0 ? k : column) + row, axis == 0 ? column : k,
                                 count, stored.data());
      traits_of(right.dtype)
          .codec->decode(stored.data(), count, decoded.data + size_of(DType::f32, row * count));
    }
  });
}

/// Any storage dtype works with any engine in this way. Its codec decodes the weight to f32 a block
/// at a time, so that the weight is never widened whole.
void multiply_decoding(const GemmBatch& whole, Purpose purpose) {
  constexpr Dim block_elements = Dim{1} << 18;
  const bool has_blocks_across = is_quantized(whole.right.dtype) && whole.right.strides[1] == 1;
  const Dim most_depth = Dim{1} << (has_blocks_across ? 10 : 14);
  const Dim unit = has_blocks_across ? 256 : 64;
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
      decode_part(whole.right, k, column, decoded);
      multiply_batch({part_of_matrix(whole.left, 0, k, rows, depth), decoded,
                      k > 0 ? out : part_of_matrix(whole.addend, 0, column, rows, columns), out},
                     {purpose.precision, purpose.is_linear && k == 0, purpose.is_batch_invariant});
    }
    if (whole.epilogue != nullptr) run_on_threads(*whole.epilogue, column, columns);
  }
}

GemmRequest request_for(const GemmBatch& batch, Purpose purpose) {
  // A microkernel's rows have the same bits however many there are, and it takes this size.
  const Dim least = purpose.is_batch_invariant ? 64 : 0;
  const Shape& right = batch.right.strides;
  return {.dtype = batch.out.dtype,
          .precision = purpose.precision,
          .rows = std::max(batch.rows, least),
          .columns = std::max(batch.columns, least),
          .right_dtype = batch.right.dtype,
          .right_has_unit_stride = right[-2] == 1 || right[-1] == 1,
          .is_rows_by_rows = purpose.is_linear && batch.left.strides[-1] == 1 && right[-2] == 1,
          .depth = batch.depth,
          .left_dtype = batch.left.dtype,
          .is_thin = !purpose.is_batch_invariant && is_thin(batch),
          .suits_int8 =
              int8_format(batch.right.dtype) != nullptr && right[-2] == 1 && !purpose.is_exact};
}

bool reads_right(const GemmEngine& engine, const GemmRequest& request) {
  return request.right_dtype == request.dtype || engine.reads_stored(request);
}

void multiply_batch(const GemmBatch& batch, Purpose purpose) {
  const View& out = batch.out;
  if (batch.count * batch.rows * batch.columns == 0) return;
  if (batch.depth == 0) {
    batch.addend.present ? copy(batch.addend, out) : fill(0, out);
    if (batch.epilogue != nullptr) run_on_threads(*batch.epilogue, 0, batch.columns);
    return;
  }
  const GemmRequest request = request_for(batch, purpose);
  const GemmEngine& engine = engine_for(request);
  if (!reads_right(engine, request)) return multiply_decoding(batch, purpose);
  ++times_taken(engine.path);
  if (engine.partition == Partition::int8) return multiply_in_int8(engine.int8(), batch);
  if (engine.partition != Partition::thin) return multiply_on_threads(engine, batch);
  multiply_thin(engine, batch);
  if (batch.epilogue != nullptr) run_on_threads(*batch.epilogue, 0, batch.columns);
}

View right_factor_of(const LinearCall& call) {
  View right = call.weight;
  std::swap(right.shape[0], right.shape[1]);
  std::swap(right.strides[0], right.strides[1]);
  return right;
}

Purpose purpose_of(const LinearCall& call) {
  return {call.precision, !call.residual.present || call.residual.data != call.out.data,
          call.is_batch_invariant, call.is_exact};
}

/// A microkernel's engine adds up a transposed left factor as it packs it.
bool sums_while_packing(const GemmBatch& batch, Purpose purpose) {
  if (batch.left.strides[0] != 1 || batch.columns == 0 || batch.depth == 0) return false;
  const GemmRequest request = request_for(batch, purpose);
  const GemmEngine& engine = engine_for(request);
  return engine.partition == Partition::work_stealing && reads_right(engine, request);
}

}  // namespace

void matmul(const View& a, const View& b, const View& out, bool accumulate, Precision precision) {
  const View absent;
  multiply_batch({a, b, accumulate ? out : absent, out}, {precision});
}

void linear(const LinearCall& call) {
  const View absent;
  const View right = right_factor_of(call);
  const View bias{call.bias.data, call.bias.dtype, call.out.shape, {0, 1}, call.bias.present};
  const Epilogue epilogue{call.out, call.residual.present ? bias : absent, call.then};
  GemmBatch batch{call.x, right, call.residual.present ? call.residual : bias, call.out};
  if (epilogue.bias.present || epilogue.gate != nullptr) {
    batch.epilogue = &epilogue;
    ++times_taken(Path::epilogue);
  }
  if (right.packing != nullptr) ++times_taken(Path::packed_weight);
  if (call.x_sums.present && sums_while_packing(batch, purpose_of(call))) {
    batch.left_sums = call.x_sums.data;
  } else if (const View& x = call.x; call.x_sums.present) {
    reduce(Reduce::sum,
           {x.data, x.dtype, {1, batch.depth, batch.rows}, {0, x.strides[1], x.strides[0]}, true},
           {call.x_sums.data, call.x_sums.dtype, {1, batch.rows}, {batch.rows, 1}, true});
  }
  multiply_batch(batch, purpose_of(call));
}

bool look_up(const View& weight, const View& ids, const View& out) {
  const auto read_row = weight.packing != nullptr ? packing_of(weight).read_row : read_plain_row;
  if (read_row == nullptr) return false;
  const Dim width = weight.shape[1];
  parallel_each(ids.shape[0], rows_per_task(width), [&](Dim i) {
    read_row(weight, ids.as<Dim>()[i], 0, width, out.data + size_of(out.dtype, i * width));
  });
  return true;
}

const Packing* packing_for(const LinearCall& call) {
  // The int8 engines and the decoding both read it.
  if (is_quantized(call.weight.dtype)) return &block_panels;
  const View absent;
  const View right = right_factor_of(call);
  const GemmRequest request = request_for({call.x, right, absent, call.out}, purpose_of(call));
  const GemmEngine& engine = engine_for(request);
  if (!reads_right(engine, request) || engine.packing == nullptr) return nullptr;
  const WeightPacking* packing = engine.packing(right.dtype);
  const Dim in = right.strides[0] == 1 ? request.depth : right.shape[1];
  return packing != nullptr && in % packing->in_unit == 0 ? packing : nullptr;
}

}  // namespace reel::detail::host
