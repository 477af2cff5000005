#pragma once

#include <algorithm>

#include "core/fused_kernels.hpp"
#include "cpu/gemm/engines.hpp"

// Flash attention goes over the scores a tile at a time, and never holds more than one. A tile is
// kept transposed, as [keys, queries], so that each query's softmax runs down one vector lane.
namespace reel::detail::host {

/// A whole tile has this many queries, and as many keys.
constexpr Dim attention_block = 64;

struct Range {
  Dim begin, end;

  Dim size() const { return end - begin; }
  /// The size of the result is 0 or less if they have nothing in common.
  Range within(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

/// Returns block `index` of an axis.
inline Range block_of(Dim index, Dim size) {
  return {index * attention_block, std::min(size, (index + 1) * attention_block)};
}

/// A Head names one head of one item of the batch.
struct Head {
  Dim item, head;
};

/// A Sequence is one item of the batch, or one of the sequences packed in it. Its queries and keys
/// are counted from its own start, so nothing that it computes depends on where it lies.
struct Sequence {
  Dim item;
  /// The row of its first query and of its first key.
  Dim first;
  Dim queries, keys;
  bool causal;
  Dim window;

  /// Returns the keys that causality and the window leave to at least one of the queries.
  Range keys_seen_by(Range of) const {
    const Dim last = of.end - 1 + keys - queries;
    return {std::max<Dim>(of.begin + keys - queries - window + 1, 0),
            std::min(keys, last + (causal ? 1 : window))};
  }

  /// Returns the queries to which they leave a key. The range may reach past both ends.
  Range queries_seeing(Dim key) const {
    const Dim level = key - (keys - queries);
    return {causal ? level : level - window + 1, level + window};
  }

  bool hides_none(Range of_queries, Range of_keys) const {
    return queries_seeing(of_keys.end - 1).begin <= of_queries.begin &&
           queries_seeing(of_keys.begin).end >= of_queries.end;
  }

  /// Returns the column of a distance bias of this width.
  Dim bias_column(Dim query, Dim key, Dim width) const {
    return std::clamp<Dim>(width / 2 + key - (query + keys - queries), 0, width - 1);
  }
};

struct AttentionPlan {
  explicit AttentionPlan(const AttentionCall& call)
      : call(call),
        heads(call.q.shape[1]),
        group(heads / call.k.shape[1]),
        queries(call.q.shape[2]),
        keys(call.k.shape[2]),
        key_width(call.q.shape[3]),
        value_width(call.v.shape[3]),
        window(call.window > 0 ? std::min(call.window, keys + queries) : keys + queries),
        per_item(call.boundaries.present ? call.boundaries.shape[0] - 1 : 1),
        sequences(call.q.shape[0] * per_item),
        engine(engine_for({call.q.dtype, call.precision, attention_block, attention_block})) {}

  Sequence sequence(Dim index) const {
    if (!call.boundaries.present) return {index, 0, queries, keys, call.causal, window};
    const Dim* bounds = call.boundaries.as<Dim>() + index % per_item;
    const Dim length = bounds[1] - bounds[0];
    return {index / per_item, bounds[0], length, length, call.causal, window};
  }

  /// Whether the engine adds up f32 products in the order of the depth, under any cut.
  bool has_f32_microkernel() const {
    return call.q.dtype == DType::f32 && engine.precision == Precision::full &&
           engine.partition == Partition::work_stealing;
  }

  const AttentionCall& call;
  Dim heads, group, queries, keys, key_width, value_width, window, per_item, sequences;
  const GemmEngine& engine;
};

/// Returns the matrix of one head of x [batch, heads, ...].
template <class T>
Matrix<T> matrix_of(const View& x, Head of) {
  return {x.as<T>() + of.item * x.strides[0] + of.head * x.strides[1], x.strides[2], x.strides[3]};
}

/// Returns a sequence's rows of one head of x, from its row `row` on.
template <class T>
Matrix<T> rows_of(const View& x, const Sequence& sequence, Dim head, Dim row) {
  return matrix_of<T>(x, {sequence.item, head}).from(sequence.first + row, 0);
}

}  // namespace reel::detail::host
