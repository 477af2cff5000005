#include "models/sublayer.hpp"

#include <utility>

#include "reel/ops/arithmetic.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

std::variant<LayerNorm, RMSNorm, ScaleNorm> make_norm(const Scope& scope, const StackOptions& o) {
  const bool weight = o.norm_weights.learned;
  if (o.norm == Norm::scale) return ScaleNorm(scope, o.dim, {.eps = o.norm_eps});
  if (o.norm == Norm::rms)
    return RMSNorm(
        scope, o.dim,
        {.eps = o.norm_eps, .weight = weight, .zero_centered = o.norm_weights.zero_centered});
  return LayerNorm(scope, o.dim, {.eps = o.norm_eps, .weight = weight, .bias = o.norm_bias});
}

MultiheadAttentionOptions attention_options(const StackOptions& o, Dim source_dim,
                                            std::optional<double> scale) {
  return {.key_dim = source_dim,
          .value_dim = source_dim,
          .head_dim = o.head_dim,
          .value_head_dim = o.value_head_dim,
          .kv_heads = o.kv_heads,
          .query_bias = o.attention_bias,
          .key_bias = o.attention_bias,
          .value_bias = o.attention_bias,
          .output_bias = *o.attention_output_bias,
          .qk_norm = o.qk_norm,
          .norm_eps = o.norm_eps,
          .dropout = o.attention_dropout,
          .scale = scale ? scale : o.scores.scale,
          .soft_cap = o.scores.soft_cap,
          .zero_centered_norms = o.norm_weights.zero_centered,
          .variants = o.attention};
}

FeedForwardOptions feed_forward_options(const StackOptions& o) {
  return {.activation = *o.activation,
          .glu = o.glu,
          .bias = o.ff_bias,
          .dropout = o.ff_dropout,
          .variants = o.feed_forward};
}

}  // namespace

StackNorm::StackNorm(const Scope& scope, const StackOptions& options)
    : norm_(make_norm(scope, options)) {}

Tensor StackNorm::operator()(const Tensor& x) const {
  return std::visit([&](const auto& norm) { return norm(x); }, norm_);
}

Sublayer::Sublayer(const Scope& scope, char kind, const StackOptions& options,
                   const AttentionOverrides& own, const SublayerSettings& settings)
    : Module(scope, "Sublayer"),
      kind_(kind),
      norm_is_last_(options.norm_position == NormPosition::post),
      counts_half_(options.macaron && kind == 'f'),
      keeps_branch_(options.residual.dual),
      layer_dropout_(settings.layer_dropout) {
  if (own.norm) norm_.emplace(scope["norm"], options);
  if (const ExpertOptions& e = options.experts; kind == 'f' && e.count > 0) {
    experts_.emplace(scope["feed_forward"], options.dim, options.ff_dim, e.count,
                     MixtureOfExpertsOptions{e.top_k, e.normalize, e.balance_weight,
                                             feed_forward_options(options)});
  } else if (kind == 'f') {
    feed_forward_.emplace(scope["feed_forward"], options.dim, options.ff_dim,
                          feed_forward_options(options));
  } else {
    attention_.emplace(
        scope["attention"], options.dim, options.heads,
        attention_options(options, kind == 'c' ? options.context_dim : options.dim, own.scale));
  }
  if (options.norm_position == NormPosition::sandwich) {
    output_norm_.emplace(scope["output_norm"], options);
  }
  const double dropout = own.branch_dropout.value_or(options.branch_dropout);
  if (dropout > 0) dropout_.emplace(scope["dropout"], dropout);
  if (settings.shift_tokens > 0)
    shift_.emplace(options.dim, settings.shift_tokens, settings.causal);
  if (ResidualJoin::is_needed(options.residual)) join_.emplace(scope["residual"], options);
}

SublayerOutputs Sublayer::operator()(const Tensor& x, const Pass& pass,
                                     const SublayerInputs& inputs) const {
  const Frame frame = enter({});
  const Tensor& rows = inputs.attention.rows;
  const Tensor residual = rows.defined() ? index_select(x, 1, rows) : x;
  // With nothing between the branch and the sum, the branch's last product adds the residual.
  const bool branch_adds = !counts_half_ && !output_norm_ && !(dropout_ && dropout_->drops(pass)) &&
                           (feed_forward_ || (attention_ && !inputs.real.defined())) && !join_ &&
                           !keeps_branch_;
  Tensor input = norm_ && !norm_is_last_ ? (*norm_)(x) : x;
  if (shift_) input = (*shift_)(input, inputs.shift);
  SublayerOutputs outputs =
      branch(std::exchange(input, {}), branch_adds ? residual : Tensor(), pass, inputs);
  Tensor& y = outputs.y;
  if (counts_half_) y = y * 0.5;
  if (output_norm_) y = (*output_norm_)(y);
  if (dropout_) y = (*dropout_)(y, pass);
  if (keeps_branch_) outputs.branch = y;
  if (!branch_adds) y = join_ ? (*join_)(y, residual, pass) : residual + y;
  if (norm_ && norm_is_last_) y = (*norm_)(y);
  return outputs;
}

SublayerOutputs Sublayer::branch(const Tensor& x, const Tensor& residual, const Pass& pass,
                                 const SublayerInputs& inputs) const {
  if (feed_forward_) return {.y = feed_forward_->add_to(residual, x, pass)};
  if (experts_) {
    return {.y = (*experts_)(x, pass, inputs.real.defined() ? squeeze(inputs.real, -1) : Tensor())};
  }
  SublayerOutputs outputs;
  AttentionInputs attention = inputs.attention;
  attention.residual = residual;
  if (inputs.wants_scores) attention.scores = &outputs.scores;
  if (inputs.wants_weights) attention.weights = &outputs.weights;
  Tensor source = kind_ == 'c' ? inputs.context : x;
  if (inputs.memory.defined()) source = concat({inputs.memory, x}, 1);
  outputs.y = (*attention_)(x, source, source, pass, attention);
  if (inputs.real.defined()) outputs.y = where(inputs.real, outputs.y, 0);
  return outputs;
}

bool Sublayer::is_skipped(const Pass& pass) const {
  return pass.is_training() && layer_dropout_ > 0 &&
         bernoulli(pass.draw(scope()), Shape(), layer_dropout_).item<bool>();
}

}  // namespace reel::nn::detail
