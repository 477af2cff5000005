#include "reel/ops/attention.hpp"

#include <algorithm>

#include "ops/attention_steps.hpp"
#include "ops/support.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// The places of the inputs and of the saved tensors.
enum Slot : Dim { query, key, value, bias, allow, statistics };

/// The options that are not tensors.
struct AttentionSettings {
  double scale;
  bool causal;
  Dim window;
  double dropout;
  Key key;
};

Tensor compose(const std::vector<Tensor>& in, const AttentionSettings& settings) {
  const AttentionOptions options{.allow = in[allow],
                                 .bias = in[bias],
                                 .causal = settings.causal,
                                 .window = settings.window,
                                 .scale = settings.scale,
                                 .dropout = settings.dropout,
                                 .key = settings.key};
  const Tensor scores = attention_scores(in[query], in[key], options);
  return attention_output(attention_weights(scores, options), in[value]);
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
          .precision = precision()};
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
    const Tensor grad = as_rows(b.grad(), b.grad().shape());
    if (kernels->attention_backward(call_of(saved, b.output(), settings),
                                    {view(grad), view(results[query]), view(results[key]),
                                     view(results[value]), view(results[bias])})) {
      for (const Slot slot : {query, key, value, bias}) b.set(slot, std::move(results[slot]));
      return;
    }
  }
  differentiate(b, [&](const std::vector<Tensor>& in) { return compose(in, settings); });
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
  const std::vector<Tensor> in{as_heads(q, batch), as_heads(k, batch), as_heads(v, batch),
                               as_scores_term(options.bias, batch),
                               as_scores_term(options.allow, batch)};
  const AttentionSettings settings{scale_of(q, options), options.causal, options.window,
                                   options.dropout, options.key.value_or(Key(0))};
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
  return reshape(compose(in, settings), shape);
}

}  // namespace reel
