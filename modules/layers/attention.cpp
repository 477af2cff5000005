#include "reel/nn/attention.hpp"

#include "layers/attention_extras.hpp"
#include "layers/checks.hpp"
#include "layers/variant_starts.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/attention.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

constexpr double cosine_scale = 10;

MultiheadAttentionOptions resolved(const Frame& /*frame*/, Dim dim, Dim heads,
                                   MultiheadAttentionOptions o) {
  require_positive({{"dim", dim}, {"heads", heads}});
  o.key_dim = size_or("key_dim", o.key_dim, dim);
  o.value_dim = size_or("value_dim", o.value_dim, dim);
  o.output_dim = size_or("output_dim", o.output_dim, dim);
  o.head_dim = size_or("head_dim", o.head_dim, dim / heads);
  o.value_head_dim = size_or("value_head_dim", o.value_head_dim, o.head_dim);
  o.kv_heads = size_or("kv_heads", o.kv_heads, heads);
  require(o.head_dim > 0, "dim {} is too small for {} heads; set head_dim", dim, heads);
  require(heads % o.kv_heads == 0, "kv_heads {} must divide heads {}", o.kv_heads, heads);
  require_probability("dropout", o.dropout);
  require_at_least_zero("soft_cap", o.soft_cap);
  AttentionExtras::check(o);
  if (o.variants.cosine && !o.scale) o.scale = cosine_scale;
  return o;
}

/// Views [..., length, heads * width] as [..., heads, length, width]. The norm comes
/// before the transpose, while the rows still lie in order.
Tensor split_heads(const Tensor& x, Dim heads, const std::optional<RMSNorm>& norm = {}) {
  const Tensor split = reel::reshape(x, join(x.shape().first(-1), {heads, x.size(-1) / heads}));
  return transpose(norm ? (*norm)(split) : split, -2, -3);
}

Tensor merge_heads(const Tensor& x) { return reel::flatten(transpose(x, -2, -3), -2, -1); }

void check_sequence(const char* name, const Tensor& x) {
  require(x.defined(), "{} is not defined", name);
  require(x.rank() >= 2, "{} must be [..., length, width], not {}", name, x.shape());
}

/// Three axes would broadcast as [heads, n, m], where a stack reads them as [batch, n, m].
void check_allow(const Tensor& allow, const Tensor& query) {
  if (!allow.defined() || allow.rank() != 3 || query.rank() == 2) return;
  require(allow.size(0) == 1,
          "allow {} is ambiguous; give it as [batch, 1, n, m] or [1, heads, n, m]", allow.shape());
}

Heads processed(const Heads& heads, const std::function<Heads(Heads)>& process) {
  const auto check = [](const char* name, const Tensor& before, const Tensor& after) {
    if (!before.defined()) return;
    require(after.defined(), "process_heads returned no {}", name);
    require(after.shape() == before.shape(), "process_heads changed the {} from {} to {}", name,
            before.shape(), after.shape());
  };
  Heads result = process(heads);
  check("queries", heads.queries, result.queries);
  check("keys", heads.keys, result.keys);
  check("values", heads.values, result.values);
  return result;
}

/// Whether the tape will keep the cache's tensors, which must then not be written to.
bool is_recorded(const Heads& heads, const AttentionInputs& inputs, const KeyValues& cache,
                 const std::optional<Weighting>& weighting) {
  if (weighting && (weighting->score_mix.requires_grad() || weighting->weight_mix.requires_grad()))
    return true;
  return heads.queries.requires_grad() || heads.keys.requires_grad() ||
         heads.values.requires_grad() || inputs.bias.requires_grad() ||
         inputs.distance_bias.requires_grad() || inputs.previous_scores.requires_grad() ||
         cache.keys().requires_grad() || cache.values().requires_grad();
}

Tensor attend_in_pages(const Heads& heads, const AttentionOptions& options,
                       const AttentionInputs& inputs, Tensor& scores) {
  require(inputs.cache == nullptr && !options.allow.defined() && !options.boundaries.defined() &&
              options.dropout == 0 && inputs.weights == nullptr,
          "an Engine's step takes no cache, mask, boundaries or dropout, and gives no weights");
  return inputs.paged->attend(
      heads.queries, heads.keys, heads.values,
      {options.causal, options.window, options.scale, options.soft_cap, options.distance_bias,
       options.bias, inputs.scores != nullptr ? &scores : nullptr});
}

Attended attend_plainly(const Heads& heads, AttentionOptions options,
                        const AttentionInputs& inputs) {
  if (const Tensor& previous = inputs.previous_scores; previous.defined()) {
    options.bias = options.bias.defined() ? previous + options.bias : previous;
  }
  Attended result;
  if (inputs.paged != nullptr) {
    result.mixed = attend_in_pages(heads, options, inputs, result.scores);
  } else if (inputs.scores != nullptr || inputs.weights != nullptr) {
    result.scores = attention_scores(heads.queries, heads.keys, options);
    result.weights = attention_weights(result.scores, options);
    result.mixed = attention_output(result.weights, heads.values);
  } else {
    result.mixed = attention(heads.queries, heads.keys, heads.values, options);
  }
  return result;
}

std::optional<Linear> value_projection(const Scope& scope, const MultiheadAttentionOptions& o,
                                       Where where) {
  if (o.variants.shared_kv) return std::nullopt;
  return Linear(scope, o.value_dim, product(o.kv_heads, o.value_head_dim), {.bias = o.value_bias},
                where);
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Scope& scope, Dim dim, Dim heads,
                                       const MultiheadAttentionOptions& options, Where where)
    : Module(scope, "MultiheadAttention"),
      heads_(heads),
      options_(resolved(enter(where), dim, heads, options)),
      query_(scope["query"], dim, product(heads, options_.head_dim), {.bias = options.query_bias},
             where),
      key_(scope["key"], options_.key_dim, product(options_.kv_heads, options_.head_dim),
           {.bias = options.key_bias && !options.variants.unbiased_keys}, where),
      value_(value_projection(scope["value"], options_, where)),
      output_(scope["output"], product(heads, options_.value_head_dim), options_.output_dim,
              {.bias = options.output_bias}, where) {
  if (options.qk_norm) {
    const RMSNormOptions norm{.eps = options.norm_eps,
                              .zero_centered = options.zero_centered_norms};
    query_norm_.emplace(scope["query_norm"], options_.head_dim, norm, where);
    key_norm_.emplace(scope["key_norm"], options_.head_dim, norm, where);
  }
  const Frame frame = enter(where);
  if (AttentionExtras::are_needed(options.variants)) {
    extras_ = std::make_shared<const AttentionExtras>(scope, dim, heads, options_);
  }
  start_attention(*this, "", heads, options.variants);
}

Heads MultiheadAttention::project(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const Pass& pass) const {
  Heads heads{.queries = split_heads(query_(query, pass), heads_, query_norm_)};
  if (key.defined()) {
    require(value_ || value.is(key), "with shared_kv, give one tensor as key and as value");
    Tensor projected = key_(key, pass);
    heads.keys = split_heads(projected, options_.kv_heads, key_norm_);
    if (value_) projected = (*value_)(value, pass);
    heads.values = split_heads(projected, options_.kv_heads);
  }
  return extras_ ? extras_->normalized(std::move(heads)) : heads;
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const Pass& pass, const AttentionInputs& inputs,
                                      Where where) const {
  const Frame frame = enter(where);
  check_sequence("query", query);
  KeyValues cache = inputs.cache != nullptr ? *inputs.cache : KeyValues();
  if (key.defined() || value.defined() || !cache.keys().defined()) {
    check_sequence("key", key);
    check_sequence("value", value);
  }

  check_allow(inputs.allow, query);

  const std::optional<Weighting> weighting =
      extras_ ? extras_->weighting(key_norm_, inputs.paged != nullptr) : std::nullopt;
  Heads heads = project(query, key, value, pass);
  if (inputs.process_heads) heads = processed(heads, inputs.process_heads);
  if (inputs.cache != nullptr) {
    if (key.defined()) {
      cache.append(heads.keys, heads.values, is_recorded(heads, inputs, cache, weighting));
    }
    heads.keys = cache.keys();
    heads.values = cache.values();
  }

  AttentionOptions options{.allow = inputs.allow,
                           .bias = inputs.bias,
                           .causal = inputs.causal,
                           .window = inputs.window,
                           .scale = options_.scale,
                           .soft_cap = options_.soft_cap,
                           .boundaries = inputs.boundaries,
                           .distance_bias = inputs.distance_bias};
  if (pass.is_training() && options_.dropout > 0) {
    options.dropout = options_.dropout;
    options.key = pass.draw(scope());
  }
  Attended attended = weighting ? attend_weighted(*weighting, heads, options, inputs)
                                : attend_plainly(heads, std::move(options), inputs);
  heads = {};
  if (extras_) attended.mixed = extras_->gated(attended.mixed, query, pass);
  Tensor merged = merge_heads(attended.mixed);
  if (inputs.rows.defined()) merged = index_select(merged, -2, inputs.rows);
  Tensor y = extras_ ? extras_->projected(output_, inputs.residual, merged, pass)
                     : output_.add_to(inputs.residual, merged, pass);

  if (inputs.cache != nullptr) *inputs.cache = std::move(cache);
  if (inputs.scores != nullptr) *inputs.scores = attended.scores;
  if (inputs.weights != nullptr) *inputs.weights = attended.weights;
  return y;
}

}  // namespace reel::nn
