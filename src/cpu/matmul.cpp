#include <algorithm>
#include <numeric>

#include "cpu/kernels.hpp"
#include "cpu/paths.hpp"
#include "cpu/product.hpp"
#include "cpu/runs.hpp"
#include "cpu/settings.hpp"
#include "cpu/threads.hpp"
#include "reel/runtime.hpp"

// Cuts products into tiles for the threads.
namespace reel::detail::host {
namespace {

/// Multiples of these suit the register tiles of both engines.
constexpr Dim row_unit = 12;
constexpr Dim column_unit = 64;

struct Tile {
  Dim rows, columns;
};

/// Cuts one product into about `parts` tiles. Each tile packs its share of both factors, so the
/// best cut leaves the shortest edges.
Tile cut(Dim rows, Dim columns, Dim parts) {
  const auto cost = [](Tile tile) { return (tile.rows + 32) * (tile.columns + 16); };
  Tile best{rows, columns};
  for (Dim down = 1; down <= parts; ++down) {
    if (parts % down != 0) continue;
    const Tile tile{std::min(rows, round_up(ceil_div(rows, down), row_unit)),
                    std::min(columns, round_up(ceil_div(columns, parts / down), column_unit))};
    if (cost(tile) < cost(best)) best = tile;
  }
  return best;
}

Tile tile_for(Engine engine, Dim batch, Dim rows, Dim columns, Dim depth) {
  // OpenBLAS's bits depend on the cut, so for it the cut must not depend on the thread count.
  const Dim workers = engine != Engine::blas ? threads() : 2;
  const Dim largest = engine != Engine::blas ? 2048 : 1024;
  const double work =
      static_cast<double>(rows * columns) * static_cast<double>(depth) / least_product_work;
  const Dim shares = batch >= 4 * workers ? 1 : workers / std::gcd(batch, workers);
  const Tile share =
      cut(rows, columns,
          work < static_cast<double>(shares) ? std::max<Dim>(static_cast<Dim>(work), 1) : shares);
  const auto within_largest = [&](Dim size, Dim unit) {
    return size <= largest ? size : round_up(ceil_div(size, ceil_div(size, largest)), unit);
  };
  return {within_largest(share.rows, row_unit), within_largest(share.columns, column_unit)};
}

template <class T>
Matrix<T> matrix(const View& x) {
  return {x.as<T>(), x.strides[-2], x.strides[-1]};
}

/// `addend` is absent, or has the shape of `out`.
template <class T>
void multiply_all(const View& a, const View& b, const View& addend, const View& out,
                  Precision precision) {
  const Dim axes = out.shape.size() - 2;
  const Dim batch = out.shape.first(axes).numel();
  const Dim rows = out.shape[-2];
  const Dim columns = out.shape[-1];
  const Dim depth = a.shape[-1];
  if (batch * rows * columns == 0) return;
  if (depth == 0) return addend.present ? copy(addend, out) : fill(0, out);

  const Engine engine = engine_for(out.dtype, precision, rows, columns);
  ++times_taken(engine != Engine::blas ? Path::tile_product : Path::blas_product);
  const Tile tile = tile_for(engine, batch, rows, columns, depth);
  const Dim across = ceil_div(columns, tile.columns);
  const Dim tiles = ceil_div(rows, tile.rows) * across;
  const Dim per_task = std::max<Dim>(least_product_work / (tile.rows * tile.columns) / depth, 1);
  parallel_blocks(batch * tiles, per_task, [&](Dim begin, Dim end) {
    const FlushSubnormals flush;
    for (Dim index = begin; index < end; ++index) {
      const auto item = [&](const View& x) {
        if (!x.present) return Matrix<T>{};
        Matrix<T> of_item = matrix<T>(x);
        of_item.data += offset_of(x, axes, index / tiles);
        return of_item;
      };
      const Dim row = index % tiles / across * tile.rows;
      const Dim column = index % across * tile.columns;
      const Product<T> whole{rows, columns, depth, item(a), item(b), item(out), item(addend)};
      multiply(engine, whole.part(row, column, std::min(tile.rows, rows - row),
                                  std::min(tile.columns, columns - column)));
    }
  });
}

void multiply_all(const View& a, const View& b, const View& addend, const View& out,
                  Precision precision) {
  with_floating_type(out.dtype, [&]<class T>(T) { multiply_all<T>(a, b, addend, out, precision); });
}

}  // namespace

Engine engine_for(DType dtype, Precision precision, Dim rows, Dim columns) {
  const bool fills_tiles = rows >= 4 && columns >= 8;
  if (dtype != DType::f32 || !fills_tiles || blas_only()) return Engine::blas;
  if (precision == Precision::bf16 && emulates_bf16()) return Engine::emulated_bf16;
  if (precision == Precision::bf16 && has_bf16_instructions()) return Engine::bf16;
  return has_tile_kernel() ? Engine::tiles : Engine::blas;
}

void matmul(const View& a, const View& b, const View& out, bool accumulate, Precision precision) {
  multiply_all(a, b, accumulate ? out : View{}, out, precision);
}

void linear(const View& x, const View& weight, const View& bias, const View& out,
            Precision precision) {
  const View transposed{weight.data,
                        weight.dtype,
                        {weight.shape[1], weight.shape[0]},
                        {weight.strides[1], weight.strides[0]},
                        true};
  multiply_all(x, transposed, {bias.data, bias.dtype, out.shape, {0, 1}, bias.present}, out,
               precision);
}

}  // namespace reel::detail::host
