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
};

/// A Head names one head of one item of the batch.
struct Head {
  Dim item, head;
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
        engine(engine_for({call.q.dtype, call.precision, attention_block, attention_block})) {}

  /// Returns block `index` of an axis.
  static Range block(Dim index, Dim size) {
    return {index * attention_block, std::min(size, (index + 1) * attention_block)};
  }

  /// Returns the keys that causality and the window leave to at least one of the queries.
  Range keys_seen_by(Range of) const {
    const Dim last = of.end - 1 + keys - queries;
    return {std::max<Dim>(of.begin + keys - queries - window + 1, 0),
            std::min(keys, last + (call.causal ? 1 : window))};
  }

  /// Returns the queries to which they leave a key. The range may reach past both ends.
  Range queries_seeing(Dim key) const {
    const Dim level = key - (keys - queries);
    return {call.causal ? level : level - window + 1, level + window};
  }

  /// Says how many parts, of so many queries each, are worth a task.
  Dim parts_per_task(Dim part_queries) const {
    const Dim work = std::max<Dim>(part_queries, 16) * keys * (key_width + value_width);
    return ceil_div(least_gemm_work, std::max<Dim>(work, 1));
  }

  Head kv_head_of(Head of) const { return {of.item, of.head / group}; }

  const AttentionCall& call;
  Dim heads, group, queries, keys, key_width, value_width, window;
  const GemmEngine& engine;
};

/// Returns the matrix of one head of x [batch, heads, ...].
template <class T>
Matrix<T> matrix_of(const View& x, Head of) {
  return {x.as<T>() + of.item * x.strides[0] + of.head * x.strides[1], x.strides[2], x.strides[3]};
}

}  // namespace reel::detail::host
