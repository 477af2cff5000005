#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/flash_backward.cpp"
#include <hwy/foreach_target.h>

#include "cpu/attention/query_block.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Flash attention's backward pass adds a block of queries to the gradients. The weights are
/// computed again from the saved statistics. With P the weights, D dropout's scaled mask and G the
/// output's gradient:
///   dV = (P D)^T G, dS = P (D G V^T - sum(G out)), dQ = scale dS K and dK = scale dS^T Q.
template <class T>
class FlashBackward : QueryBlock<T> {
  using Block = QueryBlock<T>;
  using Block::columns;
  using Block::plan;

 public:
  FlashBackward(const AttentionPlan& plan, const AttentionGradients& gradients, Head head,
                Dim index)
      : Block(plan, head, index), gradients_(gradients) {
    const Dim key_width = round_up(plan.key_width, lanes<T>);
    const Dim value_width = round_up(plan.value_width, lanes<T>);
    TileArena<T> arena(3 * key_width + 2 * value_width + 3 * attention_block + 3);
    const Dim count = this->queries.size();
    queries_ = {arena.take(key_width), plan.key_width, columns};
    dout_ = {arena.take(value_width), plan.value_width, columns};
    query_rows_ = {{arena.take(key_width).data, key_width}, count, plan.key_width};
    dout_rows_ = {{arena.take(value_width).data, value_width}, count, plan.value_width};
    dqueries_ = arena.take(key_width);
    weights_ = arena.take(attention_block);
    dscores_ = arena.take(attention_block);
    dropout_mask_ = arena.take(attention_block);
    statistics_ = arena.take(3);
  }

  /// Takes these blocks of keys. An earlier call has left dQ, unscaled, for the blocks before.
  void run(Range blocks) {
    const Range seen = plan.keys_seen_by(this->queries);
    const Dim first = seen.size() > 0 ? seen.begin / attention_block : 0;
    const Dim last = seen.size() > 0 ? (seen.end - 1) / attention_block : 0;
    if (first >= blocks.end || last < blocks.begin) return;
    prepare();
    if (first < blocks.begin) {
      this->pack(gradients_.q, 1, dqueries_);
    } else {
      std::fill_n(dqueries_.data, plan.key_width * attention_block, 0);
    }
    for (Dim block = std::max(first, blocks.begin); block < std::min(last + 1, blocks.end);
         ++block) {
      if (seen.size() > 0) add_key_block(this->visible_keys(block), this->visible_keys(block + 1));
    }
    for (Dim j = 0; last < blocks.end && j < columns; j += lanes<T>) {
      Block::scale_lanes(dqueries_, plan.key_width, j, splat<T>(plan.call.scale));
    }
    const Matrix<T> dq = this->rows_of(gradients_.q);
    transpose(dqueries_.data, attention_block, plan.key_width, this->queries.size(), dq.data,
              dq.row_stride);
  }

 private:
  enum Statistic { shift, inverse_total, row_delta };

  void prepare() {
    const AttentionCall& call = plan.call;
    const Matrix<T> q = this->rows_of(call.q);
    const Matrix<T> out = this->rows_of(call.out);
    const Matrix<T> dout = this->rows_of(gradients_.out);
    const Matrix<T> saved = this->rows_of(call.statistics);
    const Vec<T> scale = splat<T>(call.scale);
    std::fill_n(statistics_.data, 3 * attention_block, 0);
    for (Dim j = 0; j < this->queries.size(); ++j) {
      for_each_vector<T>(0, plan.key_width, [=, to = query_rows_.buffer.at(j, 0)](auto at) {
        at.store(at.load(q.at(j, 0)) * scale, to);
      });
      const double delta =
          sum_over<T>(plan.value_width, [=, to = dout_rows_.buffer.at(j, 0)](auto at) {
            at.store(at.load(dout.at(j, 0)), to);
            return at.load(dout.at(j, 0)) * at.load(out.at(j, 0));
          });
      *statistics_.at(shift, j) = *saved.at(j, 0);
      *statistics_.at(inverse_total, j) = *saved.at(j, 1);
      *statistics_.at(row_delta, j) = static_cast<T>(delta);
    }
    this->pack(call.q, call.scale, queries_.buffer);
    this->pack(gradients_.out, 1, dout_.buffer);
    for (RightFactor<T>* factor : {&queries_, &dout_, &query_rows_, &dout_rows_}) {
      factor->prepack(plan.engine);
    }
  }

  void add_key_block(Range keys, Range next_keys) {
    const AttentionCall& call = plan.call;
    const Dim count = this->queries.size();
    const bool is_last = next_keys.size() <= 0;
    this->score(queries_, keys, weights_);
    this->multiply(dout_.product(keys, this->rows_of(call.v, keys), dscores_),
                   this->prefetcher(gradients_.v, keys));
    softmax_backward(keys);

    const Matrix<T> dv = this->rows_of(gradients_.v, keys);
    const Matrix<T> dk = this->rows_of(gradients_.k, keys);
    this->multiply(dout_rows_.product(keys, weights_, dv, dv),
                   this->prefetcher(gradients_.k, keys));
    this->multiply(query_rows_.product(keys, dscores_, dk, dk),
                   this->next_queries(is_last ? gradients_.out : call.out, 1));
    this->multiply({plan.key_width, columns, keys.size(), this->rows_of(call.k, keys).transposed(),
                    dscores_, dqueries_, dqueries_},
                   is_last ? this->next_queries(call.q, 1) : this->prefetcher(call.k, next_keys));
    if (gradients_.bias.present) {
      const Matrix<T> dbias = this->rows_of(gradients_.bias).from(0, keys.begin);
      transpose(dscores_.data, attention_block, keys.size(), count, dbias.data, dbias.row_stride);
    }
  }

  /// Turns the scores into P D, and G V^T into dS.
  void softmax_backward(Range keys) {
    const bool drops = plan.call.dropout > 0;
    if (drops) this->draw_dropout_mask(keys, dropout_mask_);
    T* weights = weights_.data;
    T* dscores = dscores_.data;
    const T* dropout_mask = dropout_mask_.data;
    for (Dim j = 0; j < columns; j += lanes<T>) {
      const Vec<T> largest = load(statistics_.at(shift, j));
      const Vec<T> inverse = load(statistics_.at(inverse_total, j));
      const Vec<T> delta = load(statistics_.at(row_delta, j));
      for (Dim i = j; i < keys.size() * attention_block; i += attention_block) {
        const Vec<T> weight = exp_of_negative(load(weights + i) - largest) * inverse;
        const Vec<T> kept = drops ? weight * load(dropout_mask + i) : weight;
        store(hn::MulSub(kept, load(dscores + i), weight * delta), dscores + i);
        store(kept, weights + i);
      }
    }
  }

  const AttentionGradients& gradients_;
  /// The scaled queries and G are each kept transposed, and as they are.
  RightFactor<T> queries_, dout_, query_rows_, dout_rows_;
  Matrix<T> dqueries_, weights_, dscores_, dropout_mask_, statistics_;
};

template <class T>
void clear_rows(const View& x, Head head, Range blocks) {
  const Matrix<T> rows = matrix_of<T>(x, head);
  const Dim end = std::min(blocks.end * attention_block, x.shape[2]);
  for (Dim i = blocks.begin * attention_block; i < end; ++i) {
    for_each_vector<T>(0, x.shape[3],
                       [row = rows.at(i, 0)](auto at) { at.store(splat<T>(0), row); });
  }
}

/// Runs one key head's part of a patch of the scores, which is given in blocks.
template <class T>
void run_patch(const AttentionPlan& plan, const AttentionGradients& gradients, Head kv_head,
               Range query_blocks, Range key_blocks) {
  const FlushSubnormals flush;
  if (query_blocks.begin == 0) {
    clear_rows<T>(gradients.k, kv_head, key_blocks);
    clear_rows<T>(gradients.v, kv_head, key_blocks);
  }
  for (Dim block = query_blocks.begin;
       block < query_blocks.end && block * attention_block < plan.queries; ++block) {
    for (Dim head = kv_head.head * plan.group; head < (kv_head.head + 1) * plan.group; ++head) {
      FlashBackward<T>(plan, gradients, {kv_head.item, head}, block).run(key_blocks);
    }
  }
}

/// A key head's gradients must not be written by two threads at once. Where such heads are too
/// few for the threads, the scores are cut into patches, which run one anti-diagonal at a time.
/// Every sum keeps its order, so the cut does not change the bits.
template <class T>
void backward_as(const AttentionPlan& plan, const AttentionGradients& gradients) {
  const Dim kv_heads = plan.call.k.shape[1];
  const Dim all_kv_heads = plan.call.k.shape[0] * kv_heads;
  if (all_kv_heads == 0) return;
  const Dim query_blocks = std::max<Dim>(ceil_div(plan.queries, attention_block), 1);
  const Dim key_blocks = std::max<Dim>(ceil_div(plan.keys, attention_block), 1);
  const bool heads_suffice =
      all_kv_heads % available_threads() == 0 || all_kv_heads >= 4 * available_threads();
  const Dim most_cuts = std::max<Dim>(std::min(query_blocks, key_blocks) / 2, 1);
  const Dim cuts =
      heads_suffice ? 1 : std::min(ceil_div(8 * available_threads(), all_kv_heads), most_cuts);
  const auto part = [cuts](Dim index, Dim blocks) {
    return Range{blocks * index / cuts, blocks * (index + 1) / cuts};
  };
  const Dim per_task = plan.parts_per_task(plan.group * plan.queries / cuts);
  for (Dim diagonal = 0; diagonal < 2 * cuts - 1; ++diagonal) {
    const Dim first = std::max<Dim>(diagonal - cuts + 1, 0);
    const Dim patches = std::min(diagonal, cuts - 1) - first + 1;
    parallel_each(all_kv_heads * patches, per_task, [&](Dim task) {
      const Dim row = first + task % patches;
      run_patch<T>(plan, gradients, {task / patches / kv_heads, task / patches % kv_heads},
                   part(row, query_blocks), part(diagonal - row, key_blocks));
    });
  }
}

void flash_attention_backward(const AttentionCall& call, const AttentionGradients& gradients) {
  if (gradients.bias.present) host::fill(0, gradients.bias);
  with_floating_type(call.q.dtype,
                     [&]<class T>(T) { backward_as<T>(AttentionPlan(call), gradients); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(flash_attention_backward);

void flash_attention_backward(const AttentionCall& call, const AttentionGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(flash_attention_backward)(call, gradients);
}

}  // namespace reel::detail::host
#endif
