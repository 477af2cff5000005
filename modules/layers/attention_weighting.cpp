#include "layers/attention_weighting.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "layers/checks.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

Dim learned_count(const Weighting& w) {
  return w.learned_keys.defined() ? w.learned_keys.size(-2) : 0;
}

/// Puts learned [kv_heads, count, width] before the tokens of each row of x.
Tensor in_front_of(const Tensor& x, const Tensor& learned) {
  return concat({expand(learned, join(x.shape().first(-3), learned.shape())), x}, -2);
}

/// Gives a mask or a bias for `keys` keys, if there is one, so many more columns in front.
Tensor with_more_keys(const Tensor& x, Dim keys, Dim more, Scalar value) {
  if (!x.defined() || more == 0) return x;
  const Shape rows = x.rank() > 0 ? x.shape().first(-1) : Shape();
  return pad(expand(x, join(rows, {keys})), {{more, 0}}, value);
}

/// Head g of the result is the sum over h of mix[g, h] * x[..., h, :, :].
Tensor talk(const Tensor& mix, const Tensor& x) {
  return reshape(matmul(mix, reel::flatten(x, -2, -1)), x.shape());
}

Tensor weighted_scores(const Weighting& w, const Heads& heads, const AttentionOptions& o,
                       const Tensor& previous) {
  const AttentionOptions unbiased{.scale = o.scale, .soft_cap = o.soft_cap};
  Tensor scores = attention_scores(heads.queries, heads.keys, w.score_mix.defined() ? unbiased : o);
  if (previous.defined()) scores = scores + previous;
  if (!w.score_mix.defined()) return scores;
  scores = talk(w.score_mix, scores);
  if (!o.bias.defined() && !o.distance_bias.defined()) return scores;
  // The scores of heads with no channels are their biases alone.
  const auto empty = [](const Tensor& x) { return slice(detach(x), -1, 0, 0); };
  return scores + attention_scores(empty(heads.queries), empty(heads.keys), o);
}

Tensor weights_of_scores(const Weighting& w, const Tensor& scores, const AttentionOptions& o) {
  // The softmax of zeros serves only to tell what causality and the window hide.
  const Tensor evenly = attention_weights(zeros(scores.shape().from(-2), scores.options()),
                                          {.causal = o.causal, .window = o.window});
  const Tensor visible =
      o.allow.defined() ? expand(o.allow, scores.shape()) & (evenly > 0) : evenly > 0;
  Tensor kept = where(visible, scores, hidden_score);
  if (w.top_k > 0 && w.top_k < scores.size(-1)) {
    const Tensor lowest = slice(topk(detach(kept), w.top_k).values, -1, -1, w.top_k);
    kept = where(kept < lowest, hidden_score, kept);
  }
  // The zero key's score is 0, and its value adds nothing, so it only takes a share of the weight.
  const Dim zero = w.zero_key ? 1 : 0;
  if (w.zero_key) kept = pad(kept, {{1, 0}});
  const Tensor all = attention_weights(kept, {.dropout = o.dropout, .key = o.key});
  return slice(all, -1, zero, all.size(-1));
}

/// The masks and biases already have columns for the learned keys.
Attended attend_sequence(const Weighting& w, Heads heads, AttentionOptions o,
                         const Tensor& previous, bool wants_steps) {
  if (w.learned_keys.defined()) {
    heads.keys = in_front_of(heads.keys, w.learned_keys);
    heads.values = in_front_of(heads.values, w.learned_values);
  }
  // The fused kernel would take the zero key for a token, with a distance.
  const bool goes_by_distance = o.window != 0 || o.distance_bias.defined();
  if (wants_steps || previous.defined() || w.score_mix.defined() || w.top_k > 0 ||
      (w.zero_key && goes_by_distance)) {
    const Tensor scores = weighted_scores(w, heads, o, previous);
    const Tensor weights = weights_of_scores(w, scores, o);
    const Tensor shared = w.weight_mix.defined() ? talk(w.weight_mix, weights) : weights;
    return {attention_output(shared, heads.values), scores, weights};
  }
  if (w.zero_key) {
    o.allow = with_more_keys(o.allow, heads.keys.size(-2), 1, true);
    o.bias = with_more_keys(o.bias, heads.keys.size(-2), 1, 0);
    for (Tensor* x : {&heads.keys, &heads.values}) *x = pad(*x, {{1, 0}, {0, 0}});
  }
  return {attention(heads.queries, heads.keys, heads.values, o)};
}

/// One of the sequences that are packed into n tokens.
struct PackedSpan {
  /// Its part of x, which broadcasts to [..., n, learned + n].
  Tensor part_of(const Tensor& x) const {
    if (!x.defined()) return x;
    const Tensor all =
        expand(x, join(x.rank() > 2 ? x.shape().first(-2) : Shape(), {n, learned + n}));
    const Tensor rows = slice(all, -2, start, stop);
    return concat({slice(rows, -1, 0, learned), slice(rows, -1, learned + start, learned + stop)},
                  -1);
  }

  /// Its rows of [..., n, learned + n], from such a part.
  Tensor rows_from(const Tensor& part) const {
    const Tensor own = slice(part, -1, learned, part.size(-1));
    return concat({slice(part, -1, 0, learned), pad(own, {{start, n - stop}})}, -1);
  }

  Dim start, stop, n, learned;
};

/// Takes one sequence at a time, so that each has the learned keys just before it, and no scores
/// are computed between two of them.
Attended attend_packed(const Weighting& w, const Heads& heads, const AttentionOptions& o,
                       const Tensor& previous, bool wants_steps) {
  const Dim n = heads.queries.size(-2);
  const std::vector<Dim> lengths = lengths_between(o.boundaries, n);
  require(heads.keys.size(-2) == n, "with boundaries, the {} queries need as many keys", n);
  const std::vector<Dim> starts = o.boundaries.to_vector<Dim>();
  const std::vector<Tensor> queries = split(heads.queries, -2, lengths);
  const std::vector<Tensor> keys = split(heads.keys, -2, lengths);
  const std::vector<Tensor> values = split(heads.values, -2, lengths);

  std::vector<Tensor> mixed, scores, weights;
  for (Dim i = 0; i < std::ssize(lengths); ++i) {
    const PackedSpan span{starts[i], starts[i + 1], n, learned_count(w)};
    AttentionOptions own = o;
    own.boundaries = {};
    own.allow = span.part_of(o.allow);
    own.bias = span.part_of(o.bias);
    if (o.key) own.key = o.key->fold(i);
    const Attended part = attend_sequence(w, {queries[i], keys[i], values[i]}, own,
                                          span.part_of(previous), wants_steps);
    mixed.push_back(part.mixed);
    if (!wants_steps) continue;
    scores.push_back(span.rows_from(part.scores));
    weights.push_back(span.rows_from(part.weights));
  }
  if (!wants_steps) return {concat(mixed, -2)};
  return {concat(mixed, -2), concat(scores, -2), concat(weights, -2)};
}

}  // namespace

Attended attend_weighted(const Weighting& weighting, const Heads& heads, AttentionOptions options,
                         const AttentionInputs& inputs) {
  const Dim m = heads.keys.size(-2);
  const Dim learned = learned_count(weighting);
  options.allow = with_more_keys(options.allow, m, learned, true);
  Tensor& bias = options.bias;
  const bool covers_learned = bias.defined() && bias.rank() > 0 && bias.size(-1) == m + learned;
  if (!covers_learned) bias = with_more_keys(bias, m, learned, 0);
  const bool wants_steps = inputs.scores != nullptr || inputs.weights != nullptr;
  return options.boundaries.defined()
             ? attend_packed(weighting, heads, options, inputs.previous_scores, wants_steps)
             : attend_sequence(weighting, heads, options, inputs.previous_scores, wants_steps);
}

}  // namespace reel::nn::detail
