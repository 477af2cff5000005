#include <limits>

#include "cpu/attention/plan.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/paths.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/decode.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math.hpp"
#include "cpu/simd/transpose.hpp"

// Decoding has too few queries to fill a vector, so its attention puts the keys along the lanes.
// The heads that share keys are the rows of one product. Its scores have the bits that backward
// will compute.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

constexpr float masked = -std::numeric_limits<float>::infinity();
constexpr Dim width = lanes<float>;

/// A DecodeAttention works on up to `most_rows` at a time. A row is one query of one head in a
/// group.
class DecodeAttention {
 public:
  DecodeAttention(const AttentionPlan& plan, Dim most_rows)
      : plan_(plan),
        call_(plan.call),
        sequence_(plan.sequence(0)),
        seen_(sequence_.keys_seen_by({0, plan.queries})),
        padded_width_(round_up(plan.key_width, width)),
        padded_keys_(round_up(seen_.size(), width)),
        memory_(padded_width_ * attention_block +
                most_rows * (padded_width_ + padded_keys_ + plan.value_width)),
        keys_{memory_.data(), attention_block},
        queries_{keys_.at(padded_width_, 0), padded_width_},
        scores_{queries_.at(most_rows, 0), padded_keys_},
        output_{scores_.at(most_rows, 0), plan.value_width} {}

  void run(Head kv_head, Range rows) const {
    for_each_row(kv_head, rows, [&](Dim row, Head head, Dim query) {
      scale_row(matrix_of<float>(call_.q, head).at(query, 0), plan_.key_width,
                static_cast<float>(call_.scale), queries_.at(row, 0));
    });
    score(kv_head, rows.size());
    for_each_row(kv_head, rows, [&](Dim row, Head head, Dim query) {
      apply_bias_and_masks(head, query, scores_.at(row, 0));
      exponentiate(scores_.at(row, 0), matrix_of<float>(call_.statistics, head).at(query, 0));
    });
    multiply_values(kv_head, rows.size());
    for_each_row(kv_head, rows, [&](Dim row, Head head, Dim query) {
      scale_row(output_.at(row, 0), plan_.value_width,
                *matrix_of<float>(call_.statistics, head).at(query, 1),
                matrix_of<float>(call_.out, head).at(query, 0));
    });
  }

 private:
  HWY_INLINE void for_each_row(Head kv_head, Range rows, const auto& body) const {
    for (Dim row = rows.begin; row < rows.end; ++row) {
      body(row - rows.begin, Head{kv_head.item, kv_head.head * plan_.group + row / plan_.queries},
           row % plan_.queries);
    }
  }

  static void scale_row(const float* from, Dim count, float factor, float* to) {
    for_each_vector<float>(0, count,
                           [=](auto at) { at.store(at.load(from) * splat<float>(factor), to); });
  }

  /// Returns the size of the block of seen keys that starts `first` keys in.
  Dim block_size(Dim first) const { return std::min(attention_block, seen_.size() - first); }

  /// The prefetcher covers the next block of x's rows. After the last block it is `then`.
  Prefetcher after(Dim first, const Matrix<float>& x, Dim x_width, const Prefetcher& then) const {
    const Dim next = first + attention_block;
    return next < seen_.size() ? x.from(next, 0).prefetcher(block_size(next), x_width) : then;
  }

  Matrix<float> seen_rows(const View& x, Head kv_head) const {
    return matrix_of<float>(x, kv_head).from(seen_.begin, 0);
  }

  /// Transposes up to one vector's worth of keys. Spare lanes repeat the last of them.
  HWY_FLATTEN void pack_keys(Matrix<float> from, Dim count, float* to) const {
    for_each_vector<float>(0, plan_.key_width, [=](auto at) {
      transpose_square<float>(
          [=](Dim i) { return at.load(from.at(std::min(i, count - 1), 0)); },
          [=](Dim k, Vec<float> v) { store(v, to + (at.index + k) * attention_block); });
    });
  }

  void score(Head kv_head, Dim rows) const {
    const Matrix<float> keys = seen_rows(call_.k, kv_head);
    const Prefetcher values =
        seen_rows(call_.v, kv_head).prefetcher(block_size(0), plan_.value_width);
    for (Dim first = 0; first < seen_.size(); first += attention_block) {
      const Dim count = block_size(first);
      for (Dim i = 0; i < count; i += width) {
        pack_keys(keys.from(first + i, 0), std::min(width, count - i), keys_.at(0, i));
      }
      host::multiply<float>(
          plan_.engine,
          {rows, round_up(count, width), plan_.key_width, queries_, keys_, scores_.from(0, first)},
          after(first, keys, plan_.key_width, values));
    }
  }

  void apply_bias_and_masks(Head head, Dim query, float* scores) const {
    if (call_.bias.present) {
      const Matrix<float> bias = matrix_of<float>(call_.bias, head).from(query, seen_.begin);
      for (Dim i = 0; i < seen_.size(); ++i) scores[i] += *bias.at(0, i);
    }
    if (const View& table = call_.distance_bias; table.present) {
      const float* row = table.as<float>() + head.head * table.strides[0];
      for (Dim i = 0; i < seen_.size(); ++i) {
        scores[i] += row[sequence_.bias_column(query, seen_.begin + i, table.shape[1])];
      }
    }
    if (call_.allow.present) {
      const Matrix<bool> allow = matrix_of<bool>(call_.allow, head).from(query, seen_.begin);
      for (Dim i = 0; i < seen_.size(); ++i) scores[i] = *allow.at(0, i) ? scores[i] : masked;
    }
    const Range own = sequence_.keys_seen_by({query, query + 1});
    const auto place = [&](Dim key) { return std::clamp<Dim>(key - seen_.begin, 0, seen_.size()); };
    std::fill(scores, scores + place(own.begin), masked);
    std::fill(scores + place(own.end), scores + padded_keys_, masked);
  }

  void exponentiate(float* scores, float* statistics) const {
    Vec<float> largest = splat<float>(masked);
    for (Dim i = 0; i < padded_keys_; i += width) largest = hn::Max(largest, load(scores + i));
    largest = hn::MaxOfLanes(Tag<float>{}, largest);
    // A query that sees no key gives zeros.
    const Vec<float> shift = hn::IfThenZeroElse(largest == splat<float>(masked), largest);
    const double total = sum_over<float>(padded_keys_, [=](auto at) {
      const Vec<float> weight = exp_of_negative(at.load(scores) - shift);
      at.store(weight, scores);
      return weight;
    });
    statistics[0] = hn::GetLane(shift);
    statistics[1] = total == 0 ? 0 : 1 / static_cast<float>(total);
  }

  void multiply_values(Head kv_head, Dim rows) const {
    const Matrix<float> values = seen_rows(call_.v, kv_head);
    for (Dim first = 0; first < seen_.size(); first += attention_block) {
      host::multiply<float>(plan_.engine,
                            {rows, plan_.value_width, block_size(first), scores_.from(0, first),
                             values.from(first, 0), output_, first > 0 ? output_ : Matrix<float>{}},
                            after(first, values, plan_.value_width, {}));
    }
  }

  const AttentionPlan& plan_;
  const AttentionCall& call_;
  /// Every item of the batch has this one's sizes.
  Sequence sequence_;
  /// Some query may see each of these keys. Column 0 of the scores is the first of them.
  Range seen_;
  /// A key's width and the number of seen keys are rounded up to whole vectors.
  Dim padded_width_, padded_keys_;
  Scratch<float> memory_;
  /// One block of keys is packed here, as [padded width, keys].
  Matrix<float> keys_;
  Matrix<float> queries_, scores_, output_;
};

void decode_attention(const AttentionCall& call) {
  const AttentionPlan plan(call);
  const Dim kv_heads = call.k.shape[1];
  const Dim groups = call.q.shape[0] * kv_heads;
  const Dim rows = plan.group * plan.queries;
  // A group is cut up only to give every thread some work.
  const Dim part_rows = ceil_div(rows, ceil_div(available_threads(), groups));
  const Dim parts = ceil_div(rows, part_rows);
  const Dim work = std::max<Dim>(part_rows, 16) * plan.keys * (plan.key_width + plan.value_width);
  parallel_blocks(groups * parts, ceil_div(least_gemm_work, work), [&](Dim begin, Dim end) {
    const FlushSubnormals flush;
    const DecodeAttention worker(plan, part_rows);
    for (Dim task = begin; task < end; ++task) {
      const Dim first = task % parts * part_rows;
      worker.run({task / parts / kv_heads, task / parts % kv_heads},
                 {first, std::min(rows, first + part_rows)});
    }
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(decode_attention);

bool suits_decode_attention(const AttentionCall& call) {
  constexpr Dim most_queries = 8;
  if (call.q.shape[2] > most_queries || call.dropout > 0 || call.boundaries.present) return false;
  if (call.q.shape.numel() == 0 || call.v.shape.numel() == 0) return false;
  // Backward cuts the scores in another way, and must find the same bits.
  return AttentionPlan(call).has_f32_microkernel();
}

void decode_attention(const AttentionCall& call) {
  ++times_taken(Path::decode_attention);
  HWY_DYNAMIC_DISPATCH(decode_attention)(call);
}

}  // namespace reel::detail::host
#endif
