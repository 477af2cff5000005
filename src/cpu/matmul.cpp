#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "cpu/allocator.hpp"
#include "cpu/decoding_kernels.hpp"
#include "cpu/kernels.hpp"
#include "cpu/paths.hpp"
#include "cpu/product.hpp"
#include "cpu/runs.hpp"
#include "cpu/settings.hpp"
#include "cpu/threads.hpp"

// Cuts products into tiles for the threads.
namespace reel::detail::host {
namespace {

/// Multiples of these suit the register tiles of both engines.
constexpr Dim row_unit = 12;
constexpr Dim column_unit = 64;
constexpr Dim largest_tile = 768;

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

/// `wanted`, or fewer if the parts would not be worth their tasks.
Dim affordable_parts(Dim rows, Dim columns, Dim depth, Dim wanted) {
  const double work =
      static_cast<double>(rows * columns) * static_cast<double>(depth) / least_product_work;
  return static_cast<Dim>(std::clamp(work, 1.0, static_cast<double>(wanted)));
}

Tile tile_for(Engine engine, Dim batch, Dim rows, Dim columns, Dim depth) {
  // OpenBLAS's bits depend on the cut, so for it the cut must not depend on the thread count.
  const Dim workers = engine == Engine::blas ? 2 : available_threads();
  const Dim parts = batch >= 4 * workers ? 1 : workers / std::gcd(batch, workers);
  const Tile tile = cut(rows, columns, affordable_parts(rows, columns, depth, parts));
  return {even_part(tile.rows, largest_tile, row_unit),
          even_part(tile.columns, largest_tile, column_unit)};
}

/// One product on all threads. Each starts on a tile of its own and then helps the others, since
/// cores seldom run equally fast.
void multiply_together(Engine engine, const Product<float>& p, Dim workers) {
  const Tile tile = cut(p.rows, p.columns, workers);
  const Dim strips = ceil_div(p.columns, tile.columns);
  const Dim bands = ceil_div(p.rows, tile.rows);
  const Dim group_rows = std::min(round_up(ceil_div(tile.rows, 6), row_unit), RowShare::most_rows);
  const Dim groups = ceil_div(p.rows, group_rows);
  std::vector<std::atomic<Dim>> progress(static_cast<std::size_t>(strips * groups));
  parallel_for(strips * bands, [&](Dim task) {
    const FlushSubnormals flush;
    const Dim band = task / strips;
    for (Dim turn = 0; turn < std::min<Dim>(strips, 2); ++turn) {
      const Dim strip = (task + turn) % strips;
      const Dim column = strip * tile.columns;
      const Dim begin = groups * band / bands;
      tile_product(engine, p.part(0, column, p.rows, std::min(tile.columns, p.columns - column)),
                   RowShare(p.rows, group_rows, progress.data() + strip * groups, begin,
                            turn == 0 ? groups * (band + 1) / bands : begin));
    }
  });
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
  const auto product_at = [&](Dim item) {
    const auto matrix = [&]<class E = T>(const View& x, E = {}) {
      if (!x.present || (x.dtype == DType::bf16) != std::is_same_v<E, Bf16>) return Matrix<E>{};
      return Matrix<E>{x.as<E>() + offset_of(x, axes, item), x.strides[-2], x.strides[-1]};
    };
    return Product<T>{rows,      columns,     depth,          matrix(a),
                      matrix(b), matrix(out), matrix(addend), matrix(b, Bf16{})};
  };
  if constexpr (std::is_same_v<T, float>) {
    const Dim workers = affordable_parts(rows, columns, depth, available_threads());
    if (engine != Engine::blas && batch == 1 && workers > 1) {
      return multiply_together(engine, product_at(0), workers);
    }
  }

  const Tile tile = tile_for(engine, batch, rows, columns, depth);
  const Dim across = ceil_div(columns, tile.columns);
  const Dim tiles = ceil_div(rows, tile.rows) * across;
  const Dim per_task = std::max<Dim>(least_product_work / (tile.rows * tile.columns) / depth, 1);
  parallel_each(batch * tiles, per_task, [&](Dim index) {
    const FlushSubnormals flush;
    const Dim row = index % tiles / across * tile.rows;
    const Dim column = index % across * tile.columns;
    multiply(engine, product_at(index / tiles)
                         .part(row, column, std::min(tile.rows, rows - row),
                               std::min(tile.columns, columns - column)));
  });
}

void multiply_all(const View& a, const View& b, const View& addend, const View& out,
                  Precision precision) {
  with_floating_type(out.dtype, [&]<class T>(T) { multiply_all<T>(a, b, addend, out, precision); });
}

View part_of_matrix(View x, Dim row, Dim column, Dim rows, Dim columns) {
  if (!x.present) return x;
  x.data += (row * x.strides[0] + column * x.strides[1]) * size_of(x.dtype);
  x.shape = {rows, columns};
  return x;
}

/// For a right factor that the engine cannot read. It is widened to f32 a block at a time.
void multiply_widening(const View& a, const View& b, const View& addend, const View& out,
                       Precision precision) {
  constexpr Dim block_elements = Dim{1} << 18;
  constexpr Dim most_depth = Dim{1} << 14;
  const Dim rows = out.shape[0];
  const Dim block_depth = std::min(b.shape[0], most_depth);
  const Dim block_columns =
      std::max(block_elements / block_depth / column_unit, Dim{1}) * column_unit;
  // The last block takes in a small rest, which by itself might go to another engine.
  const Dim most_columns = std::min(b.shape[1], block_columns + column_unit / 2);
  const Scratch<float> memory(block_depth * most_columns);
  for (Dim column = 0, columns = 0; column < b.shape[1]; column += columns) {
    columns = b.shape[1] - column <= most_columns ? b.shape[1] - column : block_columns;
    const View to = part_of_matrix(out, 0, column, rows, columns);
    for (Dim k = 0; k < b.shape[0]; k += block_depth) {
      const Dim depth = std::min(block_depth, b.shape[0] - k);
      const View wide{reinterpret_cast<std::byte*>(memory.data()),
                      DType::f32,
                      {depth, columns},
                      b.strides[1] == 1 ? Shape{columns, 1} : Shape{1, depth},
                      true};
      copy(part_of_matrix(b, k, column, depth, columns), wide);
      multiply_all(part_of_matrix(a, 0, k, rows, depth), wide,
                   k > 0 ? to : part_of_matrix(addend, 0, column, rows, columns), to, precision);
    }
  }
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
  if (has_few_rows(x, weight, precision)) return few_rows_linear(x, weight, bias, out);
  const bool packs_bf16 =
      engine_for(x.dtype, precision, out.shape[0], out.shape[1]) == Engine::tiles &&
      (weight.strides[0] == 1 || weight.strides[1] == 1);
  const View right{weight.data,
                   weight.dtype,
                   {weight.shape[1], weight.shape[0]},
                   {weight.strides[1], weight.strides[0]},
                   true};
  const View addend{bias.data, bias.dtype, out.shape, {0, 1}, bias.present};
  if (weight.dtype == DType::bf16 && !packs_bf16 && weight.shape.numel() > 0) {
    return multiply_widening(x, right, addend, out, precision);
  }
  multiply_all(x, right, addend, out, precision);
}

}  // namespace reel::detail::host
