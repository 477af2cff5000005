#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/flash_forward.cpp"
#include <hwy/foreach_target.h>

#include "cpu/attention/band_pass.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Flash attention's online softmax keeps a running maximum, sum and output for each query, while
/// the blocks of keys go by.
template <class T>
class FlashForward : BandPass<T> {
  using Pass = BandPass<T>;
  using Pass::band;
  using Pass::call;
  using Pass::plan;
  using Pass::products;

 public:
  FlashForward(const AttentionPlan& plan, const Band& band) : Pass(plan, band) {
    using Arena = TileArena<T>;
    const Dim count = band.slots.size();
    Arena arena(2 * tile_stride + count * Arena::padded(plan.key_width) +
                (count + 1) * Arena::padded(plan.value_width));
    tile_ = arena.take_rows(tile_stride);
    dropout_mask_ = arena.take_rows(tile_stride);
    values_ = arena.take_rows(plan.value_width);
    for (Dim i = 0; i < count; ++i) {
      start(blocks_[i], this->slot(i), arena);
    }
  }

  void run(const Band* next) {
    const std::span blocks(blocks_.data(), band.slots.size());
    for (Dim index = band.key_blocks.begin; index < band.key_blocks.end; ++index) {
      const Range keys = block_of(index, this->sequence.keys);
      pack_rows(this->key_rows(call.v, keys), keys.size(), plan.value_width, 1, values_);
      const RightFactor<T> values = products.factor(values_, keys.size(), plan.value_width);
      this->prefetch_after(index, next, {&call.q, &call.out}, {&call.v, &call.k});
      for (Block& block : blocks) {
        this->for_each_patch(block.slot, keys, [&](const Patch& patch) {
          add(block, patch, values.with_rows(patch.keys.begin - keys.begin, patch.keys.size()));
        });
      }
    }
    for (Block& block : blocks) finish(block);
  }

 private:
  struct Block {
    Slot slot;
    /// Scaled and transposed.
    RightFactor<T> queries;
    Matrix<T> output;
    std::array<T, attention_block> largest, total;
  };

  /// This is taken off the scores before exp. It is 0 for a query that has seen no key.
  static Vec<T> shift_for(Vec<T> largest) {
    return hn::IfThenZeroElse(largest == splat<T>(Pass::masked), largest);
  }

  void start(Block& block, const Slot& slot, TileArena<T>& arena) const {
    const Dim count = slot.queries.size();
    const Matrix<T> queries = arena.take_columns(plan.key_width);
    pack_transposed(this->query_rows(call.q, slot), count, plan.key_width, call.scale,
                    queries.data);
    block.slot = slot;
    block.queries = products.factor(queries, plan.key_width, count);
    block.output = arena.take_rows(plan.value_width);
    clear_rows(block.output, count);
    block.largest.fill(Pass::masked);
    block.total.fill(0);
  }

  void add(Block& block, const Patch& patch, const RightFactor<T>& values) {
    const Dim first = patch.queries.begin - block.slot.queries.begin;
    const Dim count = patch.queries.size();
    this->score(patch, block.queries.with_columns(first, round_up(count, lanes<T>)), tile_);
    for (Dim j = 0; j < count; j += lanes<T>) {
      exponentiate(block, first + j, tile_.data + j, patch.keys.size());
    }
    if (call.dropout > 0) drop(patch);
    products.add(block.output.from(first, 0), count, tile_.transposed(), values);
  }

  /// Turns the scores of one vector of queries, from `query` on, into weights.
  HWY_FLATTEN void exponentiate(Block& block, Dim query, T* scores, Dim keys) const {
    const auto score = [=](Dim i) { return load(scores + i * tile_stride); };
    const Vec<T> old_largest = load(&block.largest[query]);
    Vec<T> largest = old_largest;
    Vec<T> other = score(keys - 1);
    for (Dim i = 0; i + 1 < keys; i += 2) {
      largest = hn::Max(largest, score(i));
      other = hn::Max(other, score(i + 1));
    }
    largest = hn::Max(largest, other);
    const Vec<T> shift = shift_for(largest);
    Vec<T> total = splat<T>(0);
    for_each_exp<T>(
        keys, [=](Dim i) { return score(i) - shift; },
        [&total, scores](Dim i, Vec<T> weight) {
          total += weight;
          store(weight, scores + i * tile_stride);
        });
    store(largest, &block.largest[query]);

    // What came before was measured against the old largest score.
    Vec<T> old_total = load(&block.total[query]);
    if (!hn::AllTrue(Tag<T>{}, hn::Or(largest == old_largest, old_total == splat<T>(0)))) {
      Vec<T> rescale[1] = {old_largest - shift};
      softmax_exp(rescale);
      old_total *= rescale[0];
      std::array<T, lanes<T>> factors;
      store(rescale[0], factors.data());
      const Matrix<T> rows = block.output.from(query, 0);
      unpack_rows(
          rows, std::min(lanes<T>, block.slot.queries.size() - query), rows.row_stride,
          [&](Dim i) { return factors[i]; }, rows);
    }
    store(old_total + total, &block.total[query]);
  }

  void drop(const Patch& patch) const {
    this->draw_dropout_mask(patch, dropout_mask_);
    for (Dim i = 0; i < patch.keys.size(); ++i) {
      T* weights = tile_.at(i, 0);
      const T* mask = dropout_mask_.at(i, 0);
      for (Dim j = 0; j < patch.queries.size(); j += lanes<T>) {
        store(load(weights + j) * load(mask + j), weights + j);
      }
    }
  }

  void finish(Block& block) const {
    const Dim count = block.slot.queries.size();
    for (Dim j = 0; j < count; j += lanes<T>) {
      const Vec<T> total = load(&block.total[j]);
      store(hn::IfThenZeroElse(total == splat<T>(0), splat<T>(1) / total), &block.total[j]);
      store(shift_for(load(&block.largest[j])), &block.largest[j]);
    }
    unpack_rows(
        block.output, count, plan.value_width, [&](Dim j) { return block.total[j]; },
        this->query_rows(call.out, block.slot));
    const Matrix<T> statistics = this->query_rows(call.statistics, block.slot);
    for (Dim j = 0; j < count; ++j) {
      *statistics.at(j, 0) = block.largest[j];
      *statistics.at(j, 1) = block.total[j];
    }
  }

  Matrix<T> tile_, dropout_mask_, values_;
  std::array<Block, most_band_blocks> blocks_;
};

void flash_attention(const AttentionCall& call) {
  const AttentionPlan plan(call);
  BandSchedule bands(plan, available_threads());
  with_floating_type(call.q.dtype, [&]<class T>(T) {
    bands.run([&](Dim index) { FlashForward<T>(plan, bands[index]).run(bands.after(index)); });
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(flash_attention);

void flash_attention(const AttentionCall& call) { HWY_DYNAMIC_DISPATCH(flash_attention)(call); }

}  // namespace reel::detail::host
#endif
