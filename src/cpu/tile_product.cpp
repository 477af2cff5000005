#include <optional>

#include "core/view.hpp"
#include "cpu/product.hpp"
#include "cpu/row_share.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile_product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tile_packing.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Multiplies rows of tiles. `choose_lookahead()` says what each should fetch meanwhile.
template <Engine Kind>
HWY_INLINE void multiply_tiles(const Product<float>& p, const Panels& right,
                               auto choose_lookahead) {
  Product<float> tile{0, 0, p.depth, p.left, right.first, p.out, p.addend};
  for (Dim row = 0; row < p.rows; row += tile_rows) {
    tile.rows = std::min<Dim>(tile_rows, p.rows - row);
    tile.left.data = p.left.data + row * p.left.row_stride;
    for (Dim column = 0; column < p.columns; column += tile_columns) {
      tile.columns = std::min(tile_columns, p.columns - column);
      tile.right.data = right[column / tile_columns];
      tile.out.data = p.out.data + row * p.out.row_stride + column;
      tile.addend.data = p.addend.from(row, column).data;
      tile_kernel<Kind>(tile.rows, tile.columns)(tile, *choose_lookahead());
    }
  }
}

/// A product as stages. In each, one block of the right factor stays in the second-level cache
/// while all the rows pass over it.
template <Engine Kind>
class Stages {
 public:
  Stages(const Product<float>& product, const RowShare& share)
      : whole_(product),
        share_(share),
        depth_(
            even_part(product.depth, Packer<Kind>::in_pairs ? 2 * block_depth : block_depth, 32)),
        columns_(even_part(product.columns, Packer<Kind>::most_columns(depth_), tile_columns)),
        deep_(ceil_div(product.depth, depth_)) {}

  void run(const Lookahead& afterwards) const {
    const Dim count = ceil_div(whole_.columns, columns_) * deep_;
    for (Dim stage = 0; stage + 1 < count; ++stage) {
      const Product<float> next = block(stage + 1);
      run_stage(stage, group_lookahead(next, 0),
                next.is_narrow() ? next.narrow_right.lookahead(next.depth, next.columns)
                                 : next.right.lookahead(next.depth, next.columns));
    }
    run_stage(count - 1, {}, afterwards);
  }

 private:
  Product<float> block(Dim stage) const {
    const Dim column = stage / deep_ * columns_;
    const Dim k = stage % deep_ * depth_;
    return {whole_.rows,
            std::min(columns_, whole_.columns - column),
            std::min(depth_, whole_.depth - k),
            whole_.left.from(0, k),
            whole_.right.from(k, column),
            whole_.out.from(0, column),
            (k == 0 ? whole_.addend : whole_.out).from(0, column),
            whole_.narrow_right.from(k, column)};
  }

  Lookahead group_lookahead(const Product<float>& p, Dim turn) const {
    const Dim group = share_.group_at(turn);
    return p.left.from(share_.first_row(group), 0).lookahead(share_.rows(group), p.depth);
  }

  /// `next_left` and `next_right` are the first things that the next stage will read.
  void run_stage(Dim stage, const Lookahead& next_left, Lookahead next_right) const {
    const Product<float> p = block(stage);
    const Dim steps = Packer<Kind>::steps(p.depth);
    const Dim fetches_per_row =
        ceil_div(p.columns, tile_columns) * steps / steps_per_fetch / tile_rows;
    std::optional<Panels> right;
    for (Dim turn = 0; turn < share_.groups(); ++turn) {
      const Dim group = share_.group_at(turn);
      if (!share_.is_open(group, stage)) continue;
      if (!right) {
        right = p.is_narrow() ? packer_.widened_right(p.narrow_right, p.depth, p.columns)
                              : packer_.right(p.right, p.depth, p.columns, p.rows);
      }
      if (!share_.take(group, stage)) continue;

      Product<float> part = p.part(share_.first_row(group), 0, share_.rows(group), p.columns);
      part.left = packer_.left(part.left, part.rows, part.depth);
      part.depth = steps;
      const Dim later_rows = share_.own_rows_after(turn);
      Lookahead next_group = later_rows > 0 ? group_lookahead(p, turn + 1) : next_left;
      // Any earlier, and the rows that are still to come would push it out of the cache again.
      const bool right_is_due = later_rows * fetches_per_row < 2 * next_right.lines;
      multiply_tiles<Kind>(part, *right, [&] {
        return next_group.lines == 0 && right_is_due ? &next_right : &next_group;
      });
      share_.finish(group, stage);
    }
  }

  const Product<float>& whole_;
  const RowShare& share_;
  Packer<Kind> packer_;
  Dim depth_, columns_;
  /// The stages for each block of columns.
  Dim deep_;
};

/// Small factors, such as attention's, need no stages.
bool is_small(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  return has_whole_vectors(right, columns) &&
         std::max({rows, columns, depth, right.row_stride}) <= compact_stride;
}

/// In f32 the factors are read where they lie.
template <Engine Kind>
void multiply_small(Product<float> p, Lookahead afterwards) {
  Panels right{p.right, tile_columns};
  if constexpr (Packer<Kind>::in_pairs) {
    const Packer<Kind> packer;
    if (!p.right_is_paired) right = packer.right(p.right, p.depth, p.columns, p.rows);
    p.left = packer.left(p.left, p.rows, p.depth);
    p.depth = Packer<Kind>::steps(p.depth);
  }
  multiply_tiles<Kind>(p, right, [&] { return &afterwards; });
}

/// Calls `work<engine>()`.
HWY_INLINE void with_engine(Engine engine, auto work) {
  if (engine == Engine::tiles) return work.template operator()<Engine::tiles>();
  if constexpr (is_wide) {
    if (engine == Engine::bf16) return work.template operator()<Engine::bf16>();
  }
  work.template operator()<Engine::emulated_bf16>();
}

void shared_tile_product(Engine engine, const Product<float>& p, const RowShare& share,
                         const Lookahead& afterwards) {
  with_engine(engine, [&]<Engine Kind> { Stages<Kind>(p, share).run(afterwards); });
}

void tile_product(Engine engine, const Product<float>& p, const Lookahead& afterwards) {
  if (!p.is_narrow() && is_small(p.right, p.rows, p.columns, p.depth)) {
    return with_engine(engine, [&]<Engine Kind> { multiply_small<Kind>(p, afterwards); });
  }
  HWY_NAMESPACE::shared_tile_product(engine, p, RowShare(p.rows), afterwards);
}

bool pair_ahead(Engine engine, const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  const bool in_pairs = engine == Engine::bf16 || engine == Engine::emulated_bf16;
  if (!in_pairs || !is_small(right, rows, columns, depth)) return false;
  with_engine(engine, [&]<Engine Kind> {
    pair_columns<Kind>(right.transposed(), columns, depth, right.transposed());
  });
  return true;
}

bool has_tile_kernel() { return lanes<float> >= 8; }

bool has_bf16_instructions() {
#if HWY_ARCH_X86_64
  return is_wide && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(tile_product);
HWY_EXPORT(shared_tile_product);
HWY_EXPORT(pair_ahead);
HWY_EXPORT(has_tile_kernel);
HWY_EXPORT(has_bf16_instructions);

void tile_product(Engine engine, const Product<float>& product, const Lookahead& afterwards) {
  HWY_DYNAMIC_DISPATCH(tile_product)(engine, product, afterwards);
}
void tile_product(Engine engine, const Product<float>& product, const RowShare& share) {
  HWY_DYNAMIC_DISPATCH(shared_tile_product)(engine, product, share, {});
}
bool pair_ahead(Engine engine, const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  return HWY_DYNAMIC_DISPATCH(pair_ahead)(engine, right, rows, columns, depth);
}
bool has_tile_kernel() { return HWY_DYNAMIC_DISPATCH(has_tile_kernel)(); }
bool has_bf16_instructions() { return HWY_DYNAMIC_DISPATCH(has_bf16_instructions)(); }

}  // namespace reel::detail::host
#endif
