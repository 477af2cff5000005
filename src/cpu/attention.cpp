#include "cpu/kernels.hpp"
#include "cpu/runs.hpp"
#include "cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "cpu/attention_tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// A block of queries' softmax and weighted values, over the keys so far.
template <class T>
class Forward : QueryBlock<T> {
  using Block = QueryBlock<T>;
  using Block::columns;
  using Block::plan;

 public:
  Forward(const AttentionPlan& plan, Head head, Dim index) : Block(plan, head, index) {
    Sheets<T> sheets(plan.key_width + plan.value_width + 2 * attention_block + 2);
    queries_ = {sheets.take(plan.key_width), plan.key_width, columns};
    weighted_ = sheets.take(plan.value_width);
    tile_ = sheets.take(attention_block);
    gains_ = sheets.take(attention_block);
    largest_ = sheets.take(1).data;
    total_ = sheets.take(1).data;
  }

  void run() {
    this->pack(plan.call.q, plan.call.scale, queries_.sheet);
    queries_.seal(plan.engine);
    std::fill_n(weighted_.data, plan.value_width * attention_block, 0);
    std::fill_n(largest_, columns, Block::hidden);
    std::fill_n(total_, columns, 0);
    const Range seen = plan.keys_seen_by(this->queries);
    for (Dim block = seen.begin / attention_block; block * attention_block < seen.end; ++block) {
      take_in(this->seen_part(block), this->seen_part(block + 1));
    }
    finish();
  }

 private:
  /// What is taken off the scores before exp: 0 for a query that has seen no key.
  static Vec<T> shift_for(Vec<T> largest) {
    return hn::IfThenZeroElse(largest == splat<T>(Block::hidden), largest);
  }

  void take_in(Range keys, Range next_keys) {
    const bool drops = plan.call.dropout > 0;
    this->score(queries_, keys, tile_);
    if (drops) this->draw_gains(keys, gains_);
    const Dim end = keys.size() * attention_block;
    for (Dim j = 0; j < columns; j += lanes<T>) {
      T* scores = tile_.data + j;
      const T* gains = gains_.data + j;
      const Vec<T> old_largest = load(largest_ + j);
      Vec<T> largest = old_largest;
      for (Dim i = 0; i < end; i += attention_block) largest = hn::Max(largest, load(scores + i));
      const Vec<T> shift = shift_for(largest);
      Vec<T> total = splat<T>(0);
      for (Dim i = 0; i < end; i += attention_block) {
        const Vec<T> weight = exp_of_negative(load(scores + i) - shift);
        total += weight;
        store(drops ? weight * load(gains + i) : weight, scores + i);
      }
      // What came before was measured against the old largest score.
      const Vec<T> fade = exp_of_negative(old_largest - shift);
      store(hn::MulAdd(load(total_ + j), fade, total), total_ + j);
      store(largest, largest_ + j);
      Block::scale_lanes(weighted_, plan.value_width, j, fade);
    }
    this->multiply({plan.value_width, columns, keys.size(),
                    this->rows_of(plan.call.v, keys).transposed(), tile_, weighted_, weighted_},
                   next_keys.size() > 0 ? this->lookahead(plan.call.k, next_keys)
                                        : this->next_queries(plan.call.q, -1));
  }

  void finish() {
    for (Dim j = 0; j < columns; j += lanes<T>) {
      const Vec<T> total = load(total_ + j);
      const Vec<T> inverse = hn::IfThenZeroElse(total == splat<T>(0), splat<T>(1) / total);
      Block::scale_lanes(weighted_, plan.value_width, j, inverse);
      store(inverse, total_ + j);
      store(shift_for(load(largest_ + j)), largest_ + j);
    }
    const Dim count = this->queries.size();
    const Matrix<T> out = this->rows_of(plan.call.out);
    transpose(weighted_.data, attention_block, plan.value_width, count, out.data, out.row_stride);
    const Matrix<T> statistics = this->rows_of(plan.call.statistics);
    for (Dim j = 0; j < count; ++j) {
      *statistics.at(j, 0) = largest_[j];
      *statistics.at(j, 1) = total_[j];
    }
  }

  Factor<T> queries_;
  Matrix<T> weighted_, tile_, gains_;
  T* largest_;
  T* total_;
};

void attention(const AttentionCall& call) {
  const AttentionPlan plan(call);
  const Dim blocks = ceil_div(plan.queries, attention_block);
  const Dim per_task = plan.parts_per_task(std::min(plan.queries, attention_block));
  parallel_each(call.q.shape[0] * plan.heads * blocks, per_task, [&](Dim task) {
    const FlushSubnormals flush;
    const Head head{task / blocks / plan.heads, task / blocks % plan.heads};
    // Later queries see more keys, so they go first and the short tasks even out the end.
    const Dim block = blocks - 1 - task % blocks;
    with_floating_type(call.q.dtype, [&]<class T>(T) { Forward<T>(plan, head, block).run(); });
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(attention);

void attention(const AttentionCall& call) { HWY_DYNAMIC_DISPATCH(attention)(call); }

}  // namespace reel::detail::host
#endif
