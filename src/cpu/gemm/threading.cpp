#include "cpu/gemm/threading.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>
#include <vector>

#include "cpu/element_types.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {
namespace {

constexpr Dim largest_tile = 768;

struct Tile {
  Dim rows, columns;
};

/// Returns the offset, in elements, of matrix `item` of x [batch..., rows, columns].
Dim offset_of_matrix(const View& x, Dim item) {
  Dim offset = 0;
  for (Dim axis = x.shape.size() - 3; axis >= 0; --axis) {
    offset += item % x.shape[axis] * x.strides[axis];
    item /= x.shape[axis];
  }
  return offset;
}

template <class T>
Gemm<T> gemm_at(const GemmBatch& batch, Dim item) {
  const auto matrix = [item](const View& x) {
    if (!x.present || x.dtype != dtype_of<T>()) return Matrix<T>{};
    return Matrix<T>{x.as<T>() + offset_of_matrix(x, item), x.strides[-2], x.strides[-1]};
  };
  Gemm<T> gemm{batch.rows,          batch.columns,     batch.depth,         matrix(batch.left),
               matrix(batch.right), matrix(batch.out), matrix(batch.addend)};
  const auto stored = [item](const View& x) {
    if (x.dtype == dtype_of<T>()) return StoredMatrix{};
    return StoredMatrix{x.data + offset_of_matrix(x, item) * size_of(x.dtype), x.dtype,
                        x.strides[-2], x.strides[-1]};
  };
  gemm.stored_left = stored(batch.left);
  gemm.stored_right = stored(batch.right);
  if (const Packing* packing = batch.right.packing) {
    gemm.packed = {static_cast<const WeightPacking*>(packing)->width, batch.right.strides[-1] == 1};
    // One step along the weight's rows skips a row of a panel.
    const auto widen_step = [&](auto& x) {
      (gemm.packed.is_transposed ? x.column_stride : x.row_stride) = gemm.packed.width;
    };
    gemm.has_stored_right() ? widen_step(gemm.stored_right) : widen_step(gemm.right);
  }
  gemm.left_sums = reinterpret_cast<T*>(batch.left_sums);
  gemm.epilogue = batch.epilogue;
  return gemm;
}

/// Does one task's part of a product.
template <class T>
void multiply_part(const GemmEngine& engine, const Gemm<T>& part) {
  const FlushSubnormals flush;
  multiply(engine, part);
  if (engine.partition != Partition::work_stealing) part.run_epilogue();
}

/// Cuts one product into about `parts` tiles. Each tile packs its share of both factors, so the
/// best cut leaves the shortest edges.
Tile cut_into_tiles(const GemmEngine& engine, Dim rows, Dim columns, Dim parts) {
  const auto cost = [](Tile tile) { return (tile.rows + 32) * (tile.columns + 16); };
  const Dim column_unit = engine.column_unit();
  Tile best{rows, columns};
  for (Dim down = 1; down <= parts; ++down) {
    if (parts % down != 0) continue;
    const Tile tile{std::min(rows, round_up(ceil_div(rows, down), engine.row_unit)),
                    std::min(columns, round_up(ceil_div(columns, parts / down), column_unit))};
    if (cost(tile) < cost(best)) best = tile;
  }
  return best;
}

/// An engine whose bits depend on the cut gets as many tiles as the shape allows, whatever the
/// threads. Tiles below this size would spend too long on packing, so only the first cut makes
/// them.
Dim fixed_workers(const GemmBatch& batch) {
  constexpr Dim least_tile = Dim{256} * 256;
  const auto tiles =
      static_cast<std::size_t>(batch.count * batch.rows * batch.columns / least_tile);
  return std::clamp<Dim>(static_cast<Dim>(std::bit_floor(tiles)), 2, 64);
}

/// Returns `wanted`, or fewer if the parts of one product would not be worth their tasks.
Dim affordable_parts(Dim rows, Dim columns, Dim depth, Dim wanted) {
  const double work =
      static_cast<double>(rows * columns) * static_cast<double>(depth) / least_gemm_work;
  return static_cast<Dim>(std::clamp(work, 1.0, static_cast<double>(wanted)));
}

/// Each task takes whole tiles, which are cut to keep so many workers busy.
template <class T>
void multiply_by_tiles(const GemmEngine& engine, const GemmBatch& batch, Dim workers) {
  const Dim count = batch.count;
  const Dim rows = batch.rows;
  const Dim columns = batch.columns;
  // A small product is one tile, and would notice the cost of finding that out.
  if (count == 1 && std::max({rows, columns, batch.depth}) <= 64) {
    return multiply_part(engine, gemm_at<T>(batch, 0));
  }
  const Dim parts = count >= 4 * workers ? 1 : workers / std::gcd(count, workers);
  const Tile part =
      cut_into_tiles(engine, rows, columns, affordable_parts(rows, columns, batch.depth, parts));
  const Tile tile{even_part(part.rows, largest_tile, engine.row_unit),
                  even_part(part.columns, largest_tile, engine.column_unit())};
  const Dim across = ceil_div(columns, tile.columns);
  const Dim tiles = ceil_div(rows, tile.rows) * across;
  const Dim per_task = std::max<Dim>(least_gemm_work / (tile.rows * tile.columns) / batch.depth, 1);
  parallel_each(count * tiles, per_task, [&](Dim index) {
    const Dim row = index % tiles / across * tile.rows;
    const Dim column = index % across * tile.columns;
    multiply_part(engine, gemm_at<T>(batch, index / tiles)
                              .part(row, column, std::min(tile.rows, rows - row),
                                    std::min(tile.columns, columns - column)));
  });
}

/// Each thread starts on a tile of its own and then steals rows from the others, since cores seldom
/// run equally fast.
template <class T>
void multiply_by_stealing(const GemmEngine& engine, Gemm<T> p, const SharedCut& cut) {
  p.packed.is_shared = cut.bands > 1;
  std::vector<std::atomic<Dim>> progress(static_cast<std::size_t>(cut.strips * cut.groups));
  parallel_for(cut.pieces(), [&](Dim task) {
    const FlushSubnormals flush;
    const Dim band = task / cut.strips;
    for (Dim turn = 0; turn < std::min<Dim>(cut.strips, 2); ++turn) {
      const Dim strip = (task + turn) % cut.strips;
      const Dim column = strip * cut.strip_columns;
      const RowScheduler scheduler(p.rows, cut.group_rows, progress.data() + strip * cut.groups,
                                   cut.first_group(band),
                                   cut.first_group(turn == 0 ? band + 1 : band));
      multiply(engine, p.part(0, column, p.rows, std::min(cut.strip_columns, p.columns - column)),
               {}, &scheduler);
    }
  });
}

/// The tasks are long, as each starts its streams of memory anew, but enough to even out the
/// threads.
template <class T>
void multiply_by_strips(const GemmEngine& engine, const Gemm<T>& p, Dim unit) {
  constexpr Dim least_weights = Dim{1} << 15;
  constexpr Dim most_weights = Dim{1} << 20;
  const Dim share = p.columns * p.depth / available_threads();
  const Dim per_task = ceil_div(std::clamp(share, least_weights, most_weights), p.depth);
  parallel_blocks(p.columns, round_up(per_task, unit), [&](Dim begin, Dim end) {
    // The blocks of such a product are too narrow to be worth an epilogue each.
    const Gemm<T> strip = p.part(0, begin, p.rows, end - begin);
    Gemm<T> product = strip;
    product.epilogue = nullptr;
    const FlushSubnormals flush;
    multiply(engine, product);
    strip.run_epilogue();
  });
}

template <class T>
void multiply_as(const GemmEngine& engine, const GemmBatch& batch) {
  if (batch.count == 1 &&
      (engine.partition == Partition::column_strips || engine.partition == Partition::thin)) {
    return multiply_by_strips(engine, gemm_at<T>(batch, 0), 16);
  }
  if (batch.count == 1 && engine.partition == Partition::work_stealing) {
    // So few rows are one group, which leaves nothing to steal.
    if (batch.rows <= RowScheduler::most_rows && batch.columns >= 4 * batch.rows) {
      return multiply_by_strips(engine, gemm_at<T>(batch, 0), engine.column_unit());
    }
    if (available_threads() > 1) {
      const SharedCut cut(engine, batch.rows, batch.columns, batch.depth, available_threads());
      if (cut.pieces() > 1) return multiply_by_stealing(engine, gemm_at<T>(batch, 0), cut);
    }
  }
  multiply_by_tiles<T>(
      engine, batch,
      engine.partition == Partition::fixed_tiles ? fixed_workers(batch) : available_threads());
}

}  // namespace

SharedCut::SharedCut(const GemmEngine& engine, Dim rows, Dim columns, Dim depth, Dim workers) {
  const Tile tile =
      cut_into_tiles(engine, rows, columns, affordable_parts(rows, columns, depth, workers));
  strip_columns = tile.columns;
  strips = ceil_div(columns, tile.columns);
  bands = ceil_div(rows, tile.rows);
  group_rows = round_up(std::min(ceil_div(tile.rows, 6), RowScheduler::most_rows), engine.row_unit);
  groups = ceil_div(rows, group_rows);
}

void multiply_on_threads(const GemmEngine& engine, const GemmBatch& batch) {
  with_floating_type(batch.out.dtype, [&]<class T>(T) { multiply_as<T>(engine, batch); });
}

}  // namespace reel::detail::host
