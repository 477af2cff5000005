#include "cpu/gemm/int8_product.hpp"

#include <numeric>

#include "cpu/gemm/block_panels.hpp"
#include "cpu/gemm/threading.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {
namespace {

/// A task is a band of rows by a strip of panels. It rounds its own rows, so that no other core
/// holds them and nothing waits for the rounding.
struct Int8Cut {
  explicit Int8Cut(const GemmBatch& batch) : panels(ceil_div(batch.columns, panel_rows)) {
    // The rounded rows are read for each panel, and should stay in the L2 cache.
    constexpr Dim most_rounded = Dim{1} << 17;
    constexpr Dim least_weights = Dim{1} << 15;
    constexpr Dim most_weights = Dim{1} << 21;
    const Dim threads = available_threads();
    const Dim weights = batch.columns * batch.depth;
    bands = ceil_div(batch.rows, std::clamp<Dim>(most_rounded / batch.depth, 16, most_int8_rows));
    if (bands > threads) bands = round_up(bands, threads);
    strips = threads / std::gcd(threads, bands);
    strips *= ceil_div(weights / strips, most_weights);
    const Dim affordable = ceil_div(weights * ceil_div(batch.rows, 8), least_weights * bands);
    strips = std::min({strips, panels, affordable});
  }

  Dim panels, bands, strips;
};

Matrix<float> f32_matrix(const View& x) {
  return x.present ? Matrix<float>{x.as<float>(), x.strides[0], x.strides[1]} : Matrix<float>{};
}

/// A weight that is a part of another tensor is never packed, so each panel is, as it is needed.
void multiply_plain(const Int8Kernels& kernels, const Int8Product& whole, const View& right,
                    Dim first_column) {
  const View weight{right.data, right.dtype, {right.shape[1], whole.depth}, {right.strides[1], 1}};
  const Scratch<std::byte> panel(panel_rows * size_of(right.dtype, whole.depth));
  for (Dim column = 0; column < whole.columns; column += panel_rows) {
    pack_block_panel(weight, first_column + column, panel.data());
    kernels.multiply({whole.x, panel.data(), whole.dtype, whole.rows,
                      std::min(panel_rows, whole.columns - column), whole.depth,
                      whole.out.from(0, column), whole.addend.from(0, column)});
  }
}

}  // namespace

void multiply_in_int8(const Int8Kernels& kernels, const GemmBatch& batch) {
  const Dim depth = batch.depth;
  const View& right = batch.right;
  if (batch.left.strides[1] != 1) {
    const Scratch<std::byte> memory(size_of(DType::f32, batch.rows * depth));
    const View rows{memory.data(), DType::f32, batch.left.shape, {depth, 1}, true};
    copy(batch.left, rows);
    return multiply_in_int8(kernels, {rows, right, batch.addend, batch.out, batch.epilogue});
  }
  const Int8Cut cut(batch);
  parallel_for(cut.bands * cut.strips, [&](Dim task) {
    const FlushSubnormals flush;
    const Dim band = task / cut.strips;
    const Dim strip = task % cut.strips;
    const Dim row = batch.rows * band / cut.bands;
    const Dim rows = batch.rows * (band + 1) / cut.bands - row;
    const Dim column = cut.panels * strip / cut.strips * panel_rows;
    const Dim columns =
        std::min(cut.panels * (strip + 1) / cut.strips * panel_rows, batch.columns) - column;

    auto* const x = workspace<RoundedRun>(Workspace::gemm, rows * depth / int8_run + 16);
    kernels.round(f32_matrix(batch.left).from(row, 0), rows, depth, right.dtype, x);
    Int8Product part{x,
                     nullptr,
                     right.dtype,
                     rows,
                     columns,
                     depth,
                     f32_matrix(batch.out).from(row, column),
                     f32_matrix(batch.addend).from(row, column)};
    if (right.packing != nullptr) {
      part.panels = right.data + size_of(right.dtype, column * depth);
      kernels.multiply(part);
    } else {
      multiply_plain(kernels, part, right, column);
    }
    if (batch.epilogue != nullptr) batch.epilogue->run({row, column, rows, columns});
  });
}

}  // namespace reel::detail::host
