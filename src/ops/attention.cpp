#include "reel/ops/attention.hpp"

#include <algorithm>

#include "ops/attention_steps.hpp"
#include "ops/support.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// The places of the inputs and of the saved tensors.
enum Slot : Dim { query, key, value, bias, distance_bias, allow, boundaries, statistics };

/// The options that are not tensors.
struct AttentionSettings {
  double scale;
  bool causal;
  Dim window;
  double dropout;
  Key key;
  double soft_cap;
};

Tensor compose(const std::vector<Tensor>& in, const AttentionSettings& settings) {
  const AttentionOptions options{.allow = in[allow],
                                 .bias = in[bias],
                                 .causal = settings.causal,
                                 .window = settings.window,
                                 .scale = settings.scale,
                                 .dropout = settings.dropout,
                                 .key = settings.key,
                                 .soft_cap = settings.soft_cap,
                                 .boundaries = in[boundaries],
                                 .distance_bias = in[distance_bias]};
  const Tensor scores = attention_scores(in[query], in[key], options);
  return attention_output(attention_weights(scores, options), in[value]);
}

/// The inputs for some queries and keys alone, whose last ones line up, within one sequence.
std::vector<Tensor> part_of(const std::vector<Tensor>& in, Dim first_query, Dim first_key,
                            Dim queries_end, Dim keys_end) {
  std::vector<Tensor> part = in;
  part[query] = slice(in[query], -2, first_query, queries_end);
  for (const Slot slot : {key, value}) part[slot] = slice(in[slot], -2, first_key, keys_end);
  for (const Slot slot : {bias, allow}) {
    Tensor& term = part[slot];
    if (!term.defined()) continue;
    const Shape leading = term.shape().first(std::max<Dim>(term.rank() - 2, 0));
    term = expand(term, join(leading, {in[query].size(-2), in[key].size(-2)}));
    term = slice(slice(term, -2, first_query, queries_end), -1, first_key, keys_end);
  }
  part[boundaries] = Tensor();
  return part;
}

/// The composition for a block of causal queries at a time, over the keys that they can see, so
/// that a long prompt never has all its n x m scores at once.
Tensor compose_in_blocks(const std::vector<Tensor>& in, const AttentionSettings& settings) {
  constexpr Dim block = 128;
  const Dim n = in[query].size(-2);
  const Dim m = in[key].size(-2);
  // Dropout's mask depends on each weight's place among all the scores.
  if (n <= block || m < n || !settings.causal || settings.dropout > 0) return compose(in, settings);
  std::vector<Tensor> outputs;
  for (Dim start = 0; start < n; start += block) {
    const Dim stop = std::min(start + block, n);
    outputs.push_back(compose(part_of(in, start, 0, stop, m - n + stop), settings));
  }
  return concat(outputs, -2);
}

/// Calls `whole` on each packed sequence alone, unless dropout ties the weights to their places.
Tensor by_sequence(const std::vector<Tensor>& in, const AttentionSettings& settings,
                   Tensor (*whole)(const std::vector<Tensor>&, const AttentionSettings&)) {
  if (!in[boundaries].defined() || settings.dropout > 0 || in[query].size(-2) == 0) {
    return whole(in, settings);
  }
  const std::vector<Dim> offsets = in[boundaries].to_vector<Dim>();
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i + 1 < offsets.size(); ++i) {
    const Dim start = offsets[i];
    const Dim stop = offsets[i + 1];
    if (stop > start) outputs.push_back(whole(part_of(in, start, start, stop, stop), settings));
  }
  return concat(outputs, -2);
}

Shape scores_shape(const std::vector<Tensor>& in) {
  return with_size(in[query].shape(), -1, in[key].shape()[-2]);
}

AttentionCall call_of(const std::vector<Tensor>& saved, const Tensor& out,
                      const AttentionSettings& settings) {
  return {.q = view(saved[query]),
          .k = view(saved[key]),
          .v = view(saved[value]),
          .allow = view(saved[allow], scores_shape(saved)),
          .bias = view(saved[bias], scores_shape(saved)),
          .out = view(out),
          .statistics = view(saved[statistics]),
          .scale = settings.scale,
          .causal = settings.causal,
          .window = settings.window,
          .dropout = settings.dropout,
          .key = settings.key,
          .precision = precision(),
          .boundaries = view(saved[boundaries]),
          .distance_bias = view(saved[distance_bias])};
}

void attention_backward(Backward& b, const AttentionSettings& settings) {
  if (FusedKernels* kernels = fused_for_backward(b.saved(query))) {
    std::vector<Tensor> saved;
    for (Dim slot = query; slot <= statistics; ++slot) saved.push_back(b.saved(slot));
    std::vector<Tensor> results;
    for (const Slot slot : {query, key, value}) {
      results.push_back(allocate_in_order_of(saved[slot], saved[slot].shape()));
    }
    results.push_back(b.needs(bias) ? allocate(scores_shape(saved), saved[query].options())
                                    : Tensor());
    results.push_back(b.needs(distance_bias)
                          ? allocate(saved[distance_bias].shape(), saved[query].options())
                          : Tensor());
    const Tensor grad = as_rows(b.grad(), b.grad().shape());
    if (kernels->attention_backward(
            call_of(saved, b.output(), settings),
            {view(grad), view(results[query]), view(results[key]), view(results[value]),
             view(results[bias]), view(results[distance_bias])})) {
      for (const Slot slot : {query, key, value, bias, distance_bias})
        b.set(slot, std::move(results[slot]));
      return;
    }
  }
  differentiate(b,
                [&](const std::vector<Tensor>& in) { return by_sequence(in, settings, compose); });
}

/// x [..., a, b, c] with its leading axes broadcast to `batch` and merged into one.
Tensor with_one_batch_axis(const Tensor& x, const Shape& batch) {
  if (!x.defined()) return x;
  const Shape last = join(filled(3, 1), x.shape().from(-std::min<Dim>(x.rank(), 3))).from(-3);
  return reshape(expand(x, join(batch, last)), join(batch.numel(), last));
}

/// A mask or a bias is left to broadcast where it can, so that it is never copied for that.
Tensor as_scores_term(const Tensor& x, const Shape& batch) {
  return !x.defined() || x.rank() <= 3 || batch.size() == 1 ? x : with_one_batch_axis(x, batch);
}

Tensor for_each_head(const Tensor& table, Dim heads) {
  return table.defined() ? contiguous(expand(table, {heads, table.size(1)})) : table;
}

Tensor as_heads(const Tensor& x, const Shape& batch) {
  const Tensor merged = with_one_batch_axis(x, batch);
  return merged.strides()[-1] == 1 ? merged : contiguous(merged);
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                 Where where) {
  const Frame frame("attention", where);
  const Shape scores = checked_scores_shape(q, k, options);
  check_weighting(scores, q, options);
  const Shape shape = checked_output_shape(scores, q, v);
  require(k.shape()[-3] == v.shape()[-3], "k {} and v {} must have the same heads", k.shape(),
          v.shape());

  const Shape batch = shape.first(-3);
  const std::vector<Tensor> in{
      as_heads(q, batch),
      as_heads(k, batch),
      as_heads(v, batch),
      as_scores_term(options.bias, batch),
      for_each_head(options.distance_bias, shape[-3]),
      as_scores_term(options.allow, batch),
      options.boundaries.defined() ? contiguous(options.boundaries) : Tensor()};
  const AttentionSettings settings{
      scale_of(q, options),         options.causal,  options.window, options.dropout,
      options.key.value_or(Key(0)), options.soft_cap};
  if (options.soft_cap > 0) return reshape(by_sequence(in, settings, compose_in_blocks), shape);
  if (FusedKernels* kernels = fused(q)) {
    // In the queries' order, so that merging the heads again copies nothing.
    Tensor y = allocate_in_order_of(in[query], with_size(in[query].shape(), -1, shape[-1]));
    std::vector<Tensor> saved = in;
    saved.push_back(allocate(with_size(y.shape(), -1, 2), y.options()));
    if (kernels->attention(call_of(saved, y, settings))) {
      y = record(frame, std::move(y), {.inputs = in, .saved = saved, .save_output = true},
                 [settings](Backward& b) { attention_backward(b, settings); });
      return reshape(y, shape);
    }
  }
  return reshape(by_sequence(in, settings, compose), shape);
}

}  // namespace reel
