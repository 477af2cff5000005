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
// - Its Microkernel has the type Element; the constants tile_rows, tile_columns, evens_out_rows,
//   steps_per_fetch and most_haste; and either multiply_row, for a row of tiles, or for_tile(rows,
//   columns), which returns the function for one.
// - Its Packer has most_depth and most_columns(depth), which bound a block; steps(depth), the depth
//   that the microkernel sees; right(block) and left(rows), which pack; and may_skip_packing. It
//   takes its memory as it is made, since a failure later would leave the other threads waiting.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

// A packed block of the right factor, in lanes of 32 bits, fills up to half of the L2 cache.
inline constexpr Dim block_steps = lanes<float> >= 16 ? 384 : 256;
inline constexpr Dim block_columns = lanes<float> >= 16 ? 384 : 192;
inline constexpr Dim packed_right_size = block_steps * block_columns;
inline constexpr Dim packed_left_size = block_steps * packed_left_step;

/// The macrokernel multiplies rows of tiles. The factors of `p` are replaced by their packed forms.
template <class Microkernel, class T>
HWY_INLINE void macrokernel(const Gemm<T>& p, Dim steps, const Matrix<T>& left,
                            const Panels<Microkernel::tile_columns, T>& right, Lookahead& ahead) {
  constexpr Dim tile_rows = Microkernel::tile_rows;
  constexpr Dim tile_columns = Microkernel::tile_columns;
  Gemm<T> tile{0, p.columns, steps, left, right.first, p.out, p.addend};
  for (Dim row = 0; row < p.rows; row += tile.rows) {
    const Dim rest = p.rows - row;
    tile.rows = std::min(tile_rows, rest);
    if (Microkernel::evens_out_rows && rest > tile_rows && rest < 3 * tile_rows) {
      tile.rows = rest <= 2 * tile_rows ? ceil_div(rest, 2) : ceil_div(rest, 3);
    }
    tile.left.data = left.data + row * left.row_stride;
    const auto go_to = [&](Dim column) {
      tile.right.data = right[column / tile_columns];
      tile.out.data = p.out.data + row * p.out.row_stride + column;
      tile.addend.data = p.addend.from(row, column).data;
    };
    if constexpr (requires { Microkernel::multiply_row(tile, right.step, ahead); }) {
      go_to(0);
      Microkernel::multiply_row(tile, right.step, ahead);
    } else {
      for (Dim column = 0; column < p.columns; column += tile_columns) {
        go_to(column);
        tile.columns = std::min(tile_columns, p.columns - column);
        Microkernel::for_tile(tile.rows, tile.columns)(tile, ahead.current());
      }
    }
  }
}

/// Spreads so many lines of `wanted` over the product `p`, whose depth is so many steps.
template <class Microkernel, class T>
Lookahead lookahead_during(const Gemm<T>& p, Dim steps, std::span<Prefetcher> wanted, Dim lines) {
  const Dim tiles =
      ceil_div(p.rows, Microkernel::tile_rows) * ceil_div(p.columns, Microkernel::tile_columns);
  return {wanted, lines, tiles * ceil_div(steps, Microkernel::steps_per_fetch),
          Microkernel::most_haste};
}

/// A product goes in stages. In each, one packed block of the right factor stays in the L2 cache
/// while all the rows pass over it. An element's bits depend on the depth alone.
template <class Microkernel, class Packer>
class BlockedGemm {
  using T = typename Microkernel::Element;
  static constexpr Dim tile_columns = Microkernel::tile_columns;

 public:
  BlockedGemm(const Gemm<T>& gemm, const RowScheduler& scheduler)
      : whole_(gemm),
        scheduler_(scheduler),
        depth_(even_part(gemm.depth, Packer::most_depth, std::max<Dim>(tile_columns, 32))),
        columns_(even_part(gemm.columns, most_columns(), tile_columns)),
        depth_blocks_(ceil_div(gemm.depth, depth_)) {}

  void run(const Prefetcher& afterwards) const {
    const Dim count = ceil_div(whole_.columns, columns_) * depth_blocks_;
    Gemm<T> current = block(0);
    for (Dim stage = 0; stage + 1 < count; ++stage) {
      const Gemm<T> next = block(stage + 1);
      // A single group stays in the cache from stage to stage.
      run_stage(stage, current, scheduler_.groups() > 1 ? group_prefetcher(next, 0) : Prefetcher(),
                next.right_prefetcher());
      current = next;
    }
    run_stage(count - 1, current, {}, afterwards);
  }

 private:
  /// Under few rows the time goes into reading the right factor, and nothing hides the wait for its
  /// first block. So the blocks are then narrow.
  Dim most_columns() const {
    if (scheduler_.groups() > 1 || whole_.packed.is_transposed) return Packer::most_columns(depth_);
    if (whole_.packed.width != 0) return std::max<Dim>(tile_columns, 64);
    const Dim depth_stride =
        whole_.has_stored_right() ? whole_.stored_right.row_stride : whole_.right.row_stride;
    return depth_stride == 1 && Packer::may_skip_packing ? std::max<Dim>(tile_columns, 32)
                                                         : Packer::most_columns(depth_);
  }

  Gemm<T> block(Dim stage) const {
    const Dim column = stage / depth_blocks_ * columns_;
    const Dim k = stage % depth_blocks_ * depth_;
    return whole_.part(0, column, whole_.rows, std::min(columns_, whole_.columns - column))
        .depth_part(k, std::min(depth_, whole_.depth - k));
  }

  /// A single tile's width reads the rows too fast for a prefetcher to get ahead.
  Prefetcher group_prefetcher(const Gemm<T>& p, Dim turn) const {
    if (p.columns <= tile_columns && p.left.column_stride == 1 && Packer::may_skip_packing)
      return {};
    const Dim group = scheduler_.group_at(turn);
    return p.left_prefetcher(scheduler_.first_row(group), scheduler_.rows(group));
  }

  /// Multiplies a group of rows, and meanwhile fetches what it needs as it ends, then `next_left`,
  /// then so many lines of `next_right`.
  void multiply_group(Dim stage, const Gemm<T>& p, const Panels<tile_columns, T>& right,
                      const Prefetcher& next_left, Prefetcher& next_right, Dim right_lines) const {
    std::array<Prefetcher, 6> wanted{};
    if (p.addend.data != p.out.data && p.addend.row_stride != 0) {
      wanted[0] = p.addend.prefetcher(p.rows, p.columns);
    }
    if (p.epilogue != nullptr) std::ranges::copy(p.epilogue->prefetchers(p.place()), &wanted[1]);
    wanted[4] = next_left;
    Dim lines = right_lines;
    for (const Prefetcher& each : wanted) lines += each.lines;
    if (right_lines > 0) wanted.back() = next_right;

    const Dim steps = Packer::steps(p.depth);
    Lookahead ahead = lookahead_during<Microkernel>(p, steps, wanted, lines);
    const Matrix<T> left = packer_.left(p);
    if (p.left_sums != nullptr) {
      sum_rows(Packer::may_skip_packing ? left : p.left, p.rows, p.depth, stage == 0, p.left_sums);
    }
    macrokernel<Microkernel>(p, steps, left, right, ahead);
    if (right_lines > 0) next_right = wanted.back();
  }

  /// `next_left` and `next_right` are the first things that the next stage will read.
  void run_stage(Dim stage, const Gemm<T>& p, const Prefetcher& next_left,
                 Prefetcher next_right) const {
    std::optional<Panels<tile_columns, T>> right;
    for (Dim turn = 0; turn < scheduler_.groups(); ++turn) {
      const Dim group = scheduler_.group_at(turn);
      if (!scheduler_.is_open(group, stage)) continue;
      if (!right) right = packer_.right(p);
      if (!scheduler_.take(group, stage)) continue;

      const Gemm<T> part =
          p.part(scheduler_.first_row(group), 0, scheduler_.rows(group), p.columns);
      // If the next block came any earlier, the groups still to come would push it out of the
      // cache.
      const Dim later = scheduler_.own_groups_after(turn);
      multiply_group(stage, part, *right, later > 0 ? group_prefetcher(p, turn + 1) : next_left,
                     next_right, later < 3 ? ceil_div(next_right.lines, later + 1) : 0);
      part.run_epilogue();
      scheduler_.finish(group, stage);
    }
  }

  const Gemm<T>& whole_;
  const RowScheduler& scheduler_;
  Packer packer_;
  Dim depth_, columns_, depth_blocks_;
};

/// Small factors, such as attention's, need no blocking.
template <class T>
bool is_small_gemm(const Matrix<T>& right, Dim rows, Dim columns, Dim depth) {
  return has_whole_vectors(right, columns) &&
         std::max({rows, columns, depth, right.row_stride}) <= compact_stride;
}

template <class Microkernel, class Packer, class T>
void small_gemm(const Gemm<T>& p, Prefetcher afterwards) {
  const Dim steps = Packer::steps(p.depth);
  Lookahead ahead = lookahead_during<Microkernel>(p, steps, {&afterwards, 1}, afterwards.lines);
  Panels<Microkernel::tile_columns, T> right{p.right, Microkernel::tile_columns};
  if constexpr (Packer::may_skip_packing) {
    macrokernel<Microkernel>(p, steps, p.left, right, ahead);
  } else {
    const Packer packer;
    if (!p.right_is_prepacked) right = packer.right(p);
    macrokernel<Microkernel>(p, steps, packer.left(p), right, ahead);
  }
  p.run_epilogue();
}

/// This is the GemmEngine::multiply_f32 or multiply_f64 of an engine with a microkernel.
template <class Microkernel, class Packer, class T>
HWY_INLINE void microkernel_gemm(const Gemm<T>& p, const RowScheduler* scheduler,
                                 const Prefetcher& next) {
  const bool is_plain = !p.has_stored_left() && !p.has_stored_right() && p.packed.width == 0 &&
                        p.left_sums == nullptr;
  if (scheduler == nullptr && is_plain && is_small_gemm(p.right, p.rows, p.columns, p.depth)) {
    return small_gemm<Microkernel, Packer>(p, next);
  }
  const RowScheduler alone(p.rows, round_up(RowScheduler::most_rows, Microkernel::tile_rows));
  BlockedGemm<Microkernel, Packer>(p, scheduler != nullptr ? *scheduler : alone).run(next);
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
