#include "ops/attention_steps.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/support.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

void require_shared_heads(Dim heads, const Tensor& x, const char* role) {
  require_rank(x, 3, role);
  const Dim kv_heads = x.shape()[-3];
  require(kv_heads > 0 && heads % kv_heads == 0, "the {} heads of {} {} must divide the {} of q",
          kv_heads, role, x.shape(), heads);
}

/// x [..., heads, n, a] times y [..., kv_heads, a, b], where each of y's heads serves a group.
Tensor grouped_matmul(const Tensor& x, const Tensor& y) {
  const Dim heads = x.size(-3);
  const Dim kv_heads = y.size(-3);
  const Dim rows = x.size(-2);
  const Shape groups = join(x.shape().first(-3), {kv_heads, heads / kv_heads * rows, x.size(-1)});
  const Tensor product = matmul(reshape(x, groups), y);
  return reshape(product, join(product.shape().first(-3), {heads, rows, y.size(-1)}));
}

/// The position of each key less that of each query, as [queries, keys].
Tensor distances(Dim queries, Dim keys, Device device) {
  return arange(0, keys, device) - unsqueeze(arange(keys - queries, keys, device), 1);
}

/// Whether each two of so many tokens lie in one sequence.
Tensor same_sequence(const Tensor& boundaries, Dim tokens) {
  const Tensor starts =
      scatter_add(zeros({tokens + 1}, boundaries.options()), 0, boundaries, ones_like(boundaries));
  const Tensor sequence = cumsum(slice(starts, 0, 0, tokens), 0);
  return unsqueeze(sequence, 1) == sequence;
}

void check_boundaries(const Tensor& boundaries, const Shape& scores, const Tensor& model) {
  require_dtype(boundaries, DType::i64, "the boundaries");
  require(boundaries.rank() == 1 && boundaries.size(0) > 0,
          "the boundaries must be [sequences + 1], not {}", boundaries.shape());
  require_same_device(boundaries, model, "the boundaries");
  require(scores[-2] == scores[-1], "boundaries need as many keys as queries, not {} for {}",
          scores[-1], scores[-2]);
  const std::vector<Dim> offsets = boundaries.to_vector<Dim>();
  require(offsets.front() == 0 && offsets.back() == scores[-1],
          "the boundaries must run from 0 to the {} tokens, not from {} to {}", scores[-1],
          offsets.front(), offsets.back());
  const auto fall = std::is_sorted_until(offsets.begin(), offsets.end());
  if (fall != offsets.end()) {
    refuse("the boundaries must not fall, but {} follows {}", *fall, *(fall - 1));
  }
}

}  // namespace

Shape detail::checked_scores_shape(const Tensor& q, const Tensor& k,
                                   const AttentionOptions& options) {
  require_floating(q, "q");
  require_rank(q, 3, "q");
  require_shared_heads(q.shape()[-3], k, "k");
  require(q.shape()[-1] == k.shape()[-1], "q {} and k {} must have the same width", q.shape(),
          k.shape());
  require_same_kind(k, q, "k");
  require(std::isfinite(scale_of(q, options)), "the scale must be finite");
  require(std::isfinite(options.soft_cap) && options.soft_cap >= 0,
          "soft_cap must be finite and at least 0, not {}", options.soft_cap);
  const Shape batch = broadcast_batches(q.shape(), k.shape(), 3);
  const Shape scores = join(batch, {q.shape()[-3], q.shape()[-2], k.shape()[-2]});
  if (options.bias.defined()) {
    require(broadcasts_to(options.bias.shape(), scores),
            "the bias {} must broadcast to the scores, {}", options.bias.shape(), scores);
    require_same_kind(options.bias, q, "the bias");
  }
  if (const Tensor& table = options.distance_bias; table.defined()) {
    require(table.rank() == 2 && (table.size(0) == scores[-3] || table.size(0) == 1) &&
                table.size(1) % 2 == 1,
            "distance_bias must be [{} or 1, 2 * reach + 1], not {}", scores[-3], table.shape());
    require_same_kind(table, q, "distance_bias");
  }
  return scores;
}

void detail::check_weighting(const Shape& scores, const Tensor& model,
                             const AttentionOptions& options) {
  if (options.allow.defined()) {
    require_dtype(options.allow, DType::boolean, "allow");
    require(broadcasts_to(options.allow.shape(), scores),
            "allow {} must broadcast to the scores, {}", options.allow.shape(), scores);
    require_same_device(options.allow, model, "allow");
  }
  if (options.boundaries.defined()) check_boundaries(options.boundaries, scores, model);
  require(options.window >= 0, "the window must not be negative, as {} is", options.window);
  require_probability("dropout", options.dropout);
  require(options.dropout == 0 || options.key.has_value(), "dropout needs a key");
}

Shape detail::checked_output_shape(const Shape& weights, const Tensor& model, const Tensor& v) {
  require_shared_heads(weights[-3], v, "v");
  require(v.shape()[-2] == weights[-1], "v {} must have one row for each of the {} keys", v.shape(),
          weights[-1]);
  require_same_kind(v, model, "v");
  const Shape batch = broadcast_batches(weights, v.shape(), 3);
  return join(batch, {weights[-3], weights[-2], v.shape()[-1]});
}

double detail::scale_of(const Tensor& q, const AttentionOptions& options) {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(std::max<Dim>(q.size(-1), 1))));
}

Tensor attention_scores(const Tensor& q, const Tensor& k, const AttentionOptions& options,
                        Where where) {
  const Frame frame("attention_scores", where);
  checked_scores_shape(q, k, options);
  Tensor scores = grouped_matmul(q * scale_of(q, options), transpose(k));
  if (options.soft_cap > 0) scores = tanh(scores / options.soft_cap) * options.soft_cap;
  if (options.bias.defined()) scores = scores + options.bias;
  if (!options.distance_bias.defined()) return scores;
  const Dim reach = options.distance_bias.size(1) / 2;
  const Tensor distance = clamp(distances(q.size(-2), k.size(-2), q.device()), -reach, reach);
  return scores + index_select(options.distance_bias, 1, distance + reach);
}

Tensor attention_weights(const Tensor& scores, const AttentionOptions& options, Where where) {
  const Frame frame("attention_weights", where);
  require_floating(scores, "the scores");
  require_rank(scores, 2, "the scores");
  check_weighting(scores.shape(), scores, options);
  constexpr double hidden = -std::numeric_limits<double>::infinity();
  const Dim keys = scores.size(-1);
  const Tensor ahead = distances(scores.size(-2), keys, scores.device());

  Tensor visible = scores != hidden;
  if (options.allow.defined()) visible = visible & options.allow;
  if (options.causal) visible = visible & (ahead <= 0);
  if (options.window > 0) visible = visible & (abs(ahead) < options.window);
  if (options.boundaries.defined()) visible = visible & same_sequence(options.boundaries, keys);
  const Tensor sees_any = any(visible, -1, {.keep_dims = true});
  const Tensor masked = reel::where(sees_any, reel::where(visible, scores, hidden), 0);
  const Tensor weights = reel::where(sees_any, softmax(masked), 0);
  return dropout(options.key.value_or(Key(0)), weights, options.dropout);
}

Tensor attention_output(const Tensor& weights, const Tensor& v, Where where) {
  const Frame frame("attention_output", where);
  require_rank(weights, 3, "the weights");
  checked_output_shape(weights.shape(), weights, v);
  return grouped_matmul(weights, v);
}

}  // namespace reel
