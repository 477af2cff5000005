#include "layers/attention_extras.hpp"

#include "layers/checks.hpp"
#include "layers/fan_in.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/similarity.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

/// The name of a variant that reel::attention and paged attention lack, or null.
const char* weighting_variant(const AttentionVariants& v) {
  if (v.talking_heads) return "talking_heads";
  if (v.top_k > 0) return "top_k";
  if (v.learned_keys > 0) return "learned_keys";
  return v.zero_key ? "zero_key" : nullptr;
}

/// Multiplies x [..., heads, n, width] by factors [..., n, groups * width], each group of which
/// serves a run of heads.
Tensor times_by_group(const Tensor& x, const Tensor& factors, Dim groups) {
  const Shape split = join(factors.shape().first(-1), {groups, x.size(-1)});
  const Tensor by_group = unsqueeze(transpose(reshape(factors, split), -2, -3), -3);
  const Shape runs =
      join(x.shape().first(-3), {groups, x.size(-3) / groups, x.size(-2), x.size(-1)});
  return reshape(reshape(x, runs) * by_group, x.shape());
}

}  // namespace

void AttentionExtras::check(const MultiheadAttentionOptions& o) {
  const AttentionVariants& v = o.variants;
  require_not_negative({{"top_k", v.top_k}, {"learned_keys", v.learned_keys}});
  if (v.shared_kv) {
    require(o.value_head_dim == o.head_dim, "shared_kv needs value_head_dim {} to be head_dim {}",
            o.value_head_dim, o.head_dim);
    require(o.value_dim == o.key_dim, "shared_kv needs value_dim {} to be key_dim {}", o.value_dim,
            o.key_dim);
    require(o.key_bias || !o.value_bias, "with shared_kv, the values' bias is key_bias");
  }
  if (v.cosine) {
    require(!o.qk_norm, "cosine and qk_norm cannot both be set");
    require(v.cosine->groups > 0 && o.head_dim % v.cosine->groups == 0,
            "cosine.groups {} must divide head_dim {}", v.cosine->groups, o.head_dim);
    require(o.head_dim > v.cosine->groups,
            "cosine.groups {} leaves one channel in each, and so only its sign", v.cosine->groups);
  }
}

bool AttentionExtras::are_needed(const AttentionVariants& v) {
  return weighting_variant(v) != nullptr || v.cosine || v.tensor_product || v.head_scale ||
         v.gate_values || v.gate_output;
}

AttentionExtras::AttentionExtras(const Scope& scope, Dim dim, Dim heads,
                                 const MultiheadAttentionOptions& o)
    : variants_(o.variants), dtype_(scope.options().dtype), kv_heads_(o.kv_heads) {
  const AttentionVariants& v = variants_;
  if (v.cosine && v.cosine->learned_scale) {
    query_scale_ = scope.parameter("query_scale", {o.head_dim}, init::constant(1));
    key_scale_ = scope.parameter("key_scale", {o.head_dim}, init::constant(1));
  }
  if (const Dim count = v.learned_keys; count > 0) {
    learned_keys_ =
        scope.parameter("learned_keys", {o.kv_heads, count, o.head_dim}, init::normal(1));
    learned_values_ =
        scope.parameter("learned_values", {o.kv_heads, count, o.value_head_dim}, init::normal(1));
  }
  if (v.talking_heads) {
    score_mix_ = scope.parameter("score_mix", {heads, heads}, fan_in_uniform(heads));
    weight_mix_ = scope.parameter("weight_mix", {heads, heads}, fan_in_uniform(heads));
  }
  if (v.tensor_product) {
    relation_.emplace(scope["relation"], dim, o.kv_heads * o.value_head_dim,
                      LinearOptions{.bias = false});
  }
  if (v.head_scale) head_scale_ = scope.parameter("head_scale", {heads}, init::constant(1));
  const Dim merged = heads * o.value_head_dim;
  if (v.gate_values) value_gate_.emplace(scope["value_gate"], dim, merged);
  if (v.gate_output) {
    output_gate_.emplace(scope["output_gate"], merged, o.output_dim,
                         LinearOptions{.bias = o.output_bias});
  }
}

Tensor AttentionExtras::widened(const Tensor& parameter) const {
  // A view, unlike the parameter itself, requires a gradient only while the tape records.
  return parameter.defined() ? reshape(cast(parameter, dtype_), parameter.shape()) : parameter;
}

Tensor AttentionExtras::unit_heads(const Tensor& x, Dim groups, const Tensor& scale) const {
  const Shape split = join(x.shape().first(-1), {groups, x.size(-1) / groups});
  const Tensor unit = reshape(normalize(reshape(x, split)), x.shape());
  return scale.defined() ? unit * widened(scale) : unit;
}

Heads AttentionExtras::normalized(Heads heads) const {
  if (!variants_.cosine) return heads;
  const Dim groups = variants_.cosine->groups;
  heads.queries = unit_heads(heads.queries, groups, query_scale_);
  if (heads.keys.defined()) heads.keys = unit_heads(heads.keys, groups, key_scale_);
  return heads;
}

std::optional<Weighting> AttentionExtras::weighting(const std::optional<RMSNorm>& key_norm,
                                                    bool is_paged) const {
  const char* variant = weighting_variant(variants_);
  if (variant == nullptr) return std::nullopt;
  require(!is_paged, "an Engine's paged cache cannot serve {}; decode with an nn::Cache", variant);
  Tensor keys = widened(learned_keys_);
  if (keys.defined() && key_norm) keys = (*key_norm)(keys);
  // As in Zeta, a learned key is scaled as a whole, and not in groups.
  if (keys.defined() && variants_.cosine) keys = unit_heads(keys, 1, key_scale_);
  return Weighting{.learned_keys = keys,
                   .learned_values = widened(learned_values_),
                   .score_mix = widened(score_mix_),
                   .weight_mix = widened(weight_mix_),
                   .top_k = variants_.top_k,
                   .zero_key = variants_.zero_key};
}

Tensor AttentionExtras::gated(Tensor mixed, const Tensor& query, const Pass& pass) const {
  if (relation_) mixed = times_by_group(mixed, (*relation_)(query, pass) + 1, kv_heads_);
  if (head_scale_.defined()) mixed = mixed * reshape(widened(head_scale_), {-1, 1, 1});
  if (!value_gate_) return mixed;
  return times_by_group(mixed, sigmoid((*value_gate_)(query, pass)), mixed.size(-3));
}

Tensor AttentionExtras::projected(const Linear& output, const Tensor& residual,
                                  const Tensor& merged, const Pass& pass) const {
  if (!output_gate_) return output.add_to(residual, merged, pass);
  const Tensor y = output(merged, pass) * sigmoid((*output_gate_)(merged, pass));
  return residual.defined() ? residual + y : y;
}

}  // namespace reel::nn::detail
