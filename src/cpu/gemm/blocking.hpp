// Cache blocking is the loops around a microkernel, which all engines with one share. Highway
// includes this once for each target.
#if defined(REEL_CPU_GEMM_BLOCKING_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_BLOCKING_HPP
#undef REEL_CPU_GEMM_BLOCKING_HPP
#else
#define REEL_CPU_GEMM_BLOCKING_HPP
#endif

#include <optional>

#include "cpu/gemm/packing.hpp"
#include "cpu/gemm/row_scheduler.hpp"

// An engine gives these loops two types.
// - Its Microkernel has the constants tile_rows, tile_columns and steps_per_fetch, and
//   for_tile(rows, columns), which returns the function for a tile.
// - Its Packer has most_depth and most_columns(depth), which bound a block; steps(depth), the depth
//   that the microkernel sees; right(block) and left(rows), which pack; and may_skip_packing. It
//   takes its memory as it is made, since a failure later would leave the other threads waiting.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

// A packed block of the right factor, in lanes of 32 bits, fills about half of the L2 cache.
inline constexpr Dim block_steps = lanes<float> >= 16 ? 384 : 256;
inline constexpr Dim block_columns = lanes<float> >= 16 ? 384 : 256;
inline constexpr Dim packed_right_size = block_steps * block_columns;
inline constexpr Dim packed_left_size = block_steps * RowScheduler::most_rows;

/// The macrokernel multiplies rows of tiles. `choose_prefetcher()` says what each tile prefetches.
template <class Microkernel>
HWY_INLINE void macrokernel(const Gemm<float>& p, const Panels<Microkernel::tile_columns>& right,
                            auto choose_prefetcher) {
  constexpr Dim tile_rows = Microkernel::tile_rows;
  constexpr Dim tile_columns = Microkernel::tile_columns;
  Gemm<float> tile{0, 0, p.depth, p.left, right.first, p.out, p.addend};
  for (Dim row = 0; row < p.rows; row += tile_rows) {
    tile.rows = std::min<Dim>(tile_rows, p.rows - row);
    tile.left.data = p.left.data + row * p.left.row_stride;
    for (Dim column = 0; column < p.columns; column += tile_columns) {
      tile.columns = std::min(tile_columns, p.columns - column);
      tile.right.data = right[column / tile_columns];
      tile.out.data = p.out.data + row * p.out.row_stride + column;
      tile.addend.data = p.addend.from(row, column).data;
      Microkernel::for_tile(tile.rows, tile.columns)(tile, *choose_prefetcher());
    }
  }
}

/// A product goes in stages. In each, one packed block of the right factor stays in the L2 cache
/// while all the rows pass over it. An element's bits depend on the depth alone.
template <class Microkernel, class Packer>
class BlockedGemm {
 public:
  BlockedGemm(const Gemm<float>& gemm, const RowScheduler& scheduler)
      : whole_(gemm),
        scheduler_(scheduler),
        depth_(even_part(gemm.depth, Packer::most_depth, 32)),
        columns_(even_part(gemm.columns, Packer::most_columns(depth_), tile_columns)),
        depth_blocks_(ceil_div(gemm.depth, depth_)) {}

  void run(const Prefetcher& afterwards) const {
    const Dim count = ceil_div(whole_.columns, columns_) * depth_blocks_;
    for (Dim stage = 0; stage + 1 < count; ++stage) {
      const Gemm<float> next = block(stage + 1);
      run_stage(stage, group_prefetcher(next, 0),
                next.has_stored_right() ? next.stored_right.prefetcher(next.depth, next.columns)
                                        : next.right.prefetcher(next.depth, next.columns));
    }
    run_stage(count - 1, {}, afterwards);
  }

 private:
  static constexpr Dim tile_columns = Microkernel::tile_columns;

  Gemm<float> block(Dim stage) const {
    const Dim column = stage / depth_blocks_ * columns_;
    const Dim k = stage % depth_blocks_ * depth_;
    return {whole_.rows,
            std::min(columns_, whole_.columns - column),
            std::min(depth_, whole_.depth - k),
            whole_.left.from(0, k),
            whole_.right.from(k, column),
            whole_.out.from(0, column),
            (k == 0 ? whole_.addend : whole_.out).from(0, column),
            whole_.stored_right.from(k, column)};
  }

  Prefetcher group_prefetcher(const Gemm<float>& p, Dim turn) const {
    const Dim group = scheduler_.group_at(turn);
    return p.left.from(scheduler_.first_row(group), 0).prefetcher(scheduler_.rows(group), p.depth);
  }

  /// `next_left` and `next_right` are the first things that the next stage will read.
  void run_stage(Dim stage, const Prefetcher& next_left, Prefetcher next_right) const {
    const Gemm<float> p = block(stage);
    const Dim steps = Packer::steps(p.depth);
    const Dim fetches_per_row = ceil_div(p.columns, tile_columns) * steps /
                                Microkernel::steps_per_fetch / Microkernel::tile_rows;
    std::optional<Panels<tile_columns>> right;
    for (Dim turn = 0; turn < scheduler_.groups(); ++turn) {
      const Dim group = scheduler_.group_at(turn);
      if (!scheduler_.is_open(group, stage)) continue;
      if (!right) right = packer_.right(p);
      if (!scheduler_.take(group, stage)) continue;

      Gemm<float> part = p.part(scheduler_.first_row(group), 0, scheduler_.rows(group), p.columns);
      part.left = packer_.left(part);
      part.depth = steps;
      const Dim later_rows = scheduler_.own_rows_after(turn);
      Prefetcher next_group = later_rows > 0 ? group_prefetcher(p, turn + 1) : next_left;
      // If it came any earlier, the rows that are still to come would push it out of the cache.
      const bool right_is_due = later_rows * fetches_per_row < 2 * next_right.lines;
      macrokernel<Microkernel>(part, *right, [&] {
        return next_group.lines == 0 && right_is_due ? &next_right : &next_group;
      });
      scheduler_.finish(group, stage);
    }
  }

  const Gemm<float>& whole_;
  const RowScheduler& scheduler_;
  Packer packer_;
  Dim depth_, columns_, depth_blocks_;
};

/// Small factors, such as attention's, need no blocking.
inline bool is_small_gemm(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  return has_whole_vectors(right, columns) &&
         std::max({rows, columns, depth, right.row_stride}) <= compact_stride;
}

template <class Microkernel, class Packer>
void small_gemm(Gemm<float> p, Prefetcher afterwards) {
  Panels<Microkernel::tile_columns> right{p.right, Microkernel::tile_columns};
  if constexpr (!Packer::may_skip_packing) {
    const Packer packer;
    if (!p.right_is_prepacked) right = packer.right(p);
    p.left = packer.left(p);
    p.depth = Packer::steps(p.depth);
  }
  macrokernel<Microkernel>(p, right, [&] { return &afterwards; });
}

/// This is the GemmEngine::multiply_f32 of an engine with a microkernel.
template <class Microkernel, class Packer>
HWY_INLINE void microkernel_gemm(const Gemm<float>& p, const RowScheduler* scheduler,
                                 const Prefetcher& next) {
  if (scheduler == nullptr && !p.has_stored_right() &&
      is_small_gemm(p.right, p.rows, p.columns, p.depth)) {
    return small_gemm<Microkernel, Packer>(p, next);
  }
  const RowScheduler alone(p.rows);
  BlockedGemm<Microkernel, Packer>(p, scheduler != nullptr ? *scheduler : alone).run(next);
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
