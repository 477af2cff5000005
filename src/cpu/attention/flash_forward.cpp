#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/flash_forward.cpp"
#include <hwy/foreach_target.h>

#include "cpu/attention/query_block.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Flash attention's online softmax keeps a running maximum, sum and output for a block of queries,
/// while the blocks of keys go by.
template <class T>
class FlashForward : QueryBlock<T> {
  using Block = QueryBlock<T>;
  using Block::columns;
  using Block::plan;

 public:
  FlashForward(const AttentionPlan& plan, Head head, Dim index) : Block(plan, head, index) {
    TileArena<T> arena(plan.key_width + plan.value_width + 2 * attention_block + 2);
    queries_ = {arena.take(plan.key_width), plan.key_width, columns};
    output_ = arena.take(plan.value_width);
    tile_ = arena.take(attention_block);
    dropout_mask_ = arena.take(attention_block);
    row_max_ = arena.take(1).data;
    row_sum_ = arena.take(1).data;
  }

  void run() {
    this->pack(plan.call.q, plan.call.scale, queries_.buffer);
    queries_.prepack(plan.engine);
    std::fill_n(output_.data, plan.value_width * attention_block, 0);
    std::fill_n(row_max_, columns, Block::masked);
    std::fill_n(row_sum_, columns, 0);
    const Range seen = plan.keys_seen_by(this->queries);
    for (Dim block = seen.begin / attention_block; block * attention_block < seen.end; ++block) {
      add_key_block(this->visible_keys(block), this->visible_keys(block + 1));
    }
    finish();
  }

 private:
  /// This is taken off the scores before exp. It is 0 for a query that has seen no key.
  static Vec<T> shift_for(Vec<T> largest) {
    return hn::IfThenZeroElse(largest == splat<T>(Block::masked), largest);
  }

  void add_key_block(Range keys, Range next_keys) {
    const bool drops = plan.call.dropout > 0;
    this->score(queries_, keys, tile_);
    if (drops) this->draw_dropout_mask(keys, dropout_mask_);
    const Dim end = keys.size() * attention_block;
    for (Dim j = 0; j < columns; j += lanes<T>) {
      T* scores = tile_.data + j;
      const T* dropout_mask = dropout_mask_.data + j;
      const Vec<T> old_max = load(row_max_ + j);
      Vec<T> largest = old_max;
      for (Dim i = 0; i < end; i += attention_block) largest = hn::Max(largest, load(scores + i));
      const Vec<T> shift = shift_for(largest);
      Vec<T> total = splat<T>(0);
      for (Dim i = 0; i < end; i += attention_block) {
        const Vec<T> weight = exp_of_negative(load(scores + i) - shift);
        total += weight;
        store(drops ? weight * load(dropout_mask + i) : weight, scores + i);
      }
      // What came before was measured against the old largest score.
      const Vec<T> rescale = exp_of_negative(old_max - shift);
      store(hn::MulAdd(load(row_sum_ + j), rescale, total), row_sum_ + j);
      store(largest, row_max_ + j);
      Block::scale_lanes(output_, plan.value_width, j, rescale);
    }
    this->multiply({plan.value_width, columns, keys.size(),
                    this->rows_of(plan.call.v, keys).transposed(), tile_, output_, output_},
                   next_keys.size() > 0 ? this->prefetcher(plan.call.k, next_keys)
                                        : this->next_queries(plan.call.q, -1));
  }

  void finish() {
    for (Dim j = 0; j < columns; j += lanes<T>) {
      const Vec<T> total = load(row_sum_ + j);
      const Vec<T> inverse = hn::IfThenZeroElse(total == splat<T>(0), splat<T>(1) / total);
      Block::scale_lanes(output_, plan.value_width, j, inverse);
      store(inverse, row_sum_ + j);
      store(shift_for(load(row_max_ + j)), row_max_ + j);
    }
    const Dim count = this->queries.size();
    const Matrix<T> out = this->rows_of(plan.call.out);
    transpose(output_.data, attention_block, plan.value_width, count, out.data, out.row_stride);
    const Matrix<T> statistics = this->rows_of(plan.call.statistics);
    for (Dim j = 0; j < count; ++j) {
      *statistics.at(j, 0) = row_max_[j];
      *statistics.at(j, 1) = row_sum_[j];
    }
  }

  RightFactor<T> queries_;
  Matrix<T> output_, tile_, dropout_mask_;
  T* row_max_;
  T* row_sum_;
};

void flash_attention(const AttentionCall& call) {
  const AttentionPlan plan(call);
  const Dim blocks = ceil_div(plan.queries, attention_block);
  const Dim per_task = plan.parts_per_task(std::min(plan.queries, attention_block));
  parallel_each(call.q.shape[0] * plan.heads * blocks, per_task, [&](Dim task) {
    const FlushSubnormals flush;
    const Head head{task / blocks / plan.heads, task / blocks % plan.heads};
    // Later queries see more keys, so they go first and the short tasks even out the end.
    const Dim block = blocks - 1 - task % blocks;
    with_floating_type(call.q.dtype, [&]<class T>(T) { FlashForward<T>(plan, head, block).run(); });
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
