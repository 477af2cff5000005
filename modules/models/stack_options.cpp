#include "models/stack_options.hpp"

#include <algorithm>
#include <cmath>

#include "layers/checks.hpp"
#include "models/stack_variants.hpp"

namespace reel::nn::detail {
namespace {

// The buckets of relative positions are tabled for every distance up to the largest.
constexpr Dim largest_relative_distance = Dim{1} << 24;

void check_order(const StackOptions& o) {
  require(o.sandwich_coef <= o.depth, "sandwich_coef {} exceeds depth {}", o.sandwich_coef,
          o.depth);
  require(o.cross_attend || !o.only_cross, "only_cross needs cross_attend");
  require(o.custom_layers.find_first_not_of("acf") == std::string::npos,
          "custom_layers '{}' may hold only a, c and f", o.custom_layers);
  require(o.custom_layers.empty() || (o.sandwich_coef == 0 && !o.only_cross),
          "custom_layers gives the whole order, so sandwich_coef and only_cross cannot apply");

  const std::string order = sublayer_order(o);
  const auto needs = [&](char kind, const char* option, bool is_set) {
    require(!is_set || order.find(kind) != std::string::npos,
            "{} is set, but the sublayers '{}' have no {}-attention", option, order,
            kind == 'a' ? "self" : "cross");
  };
  needs('a', "residual_attn", o.residual_attn);
  needs('a', "Positions::dynamic", o.positions == Positions::dynamic);
  needs('c', "cross_attend", o.cross_attend);
  needs('c', "context_dim", o.context_dim != o.dim);
  needs('c', "cross_residual_attn", o.cross_residual_attn);
}

void check_layer_lists(const StackOptions& o) {
  const std::string order = sublayer_order(o);
  const Dim count = std::count(order.begin(), order.end(), 'a');
  const auto check_length = [&](const char* name, Dim length) {
    require(length == 0 || length == count, "there are {} {} for {} self-attention sublayers",
            length, name, count);
  };
  require(o.window == 0 || o.windows.empty(), "window and windows cannot both be set");
  check_length("windows", std::ssize(o.windows));
  for (const Dim window : o.windows) require_not_negative({{"a window", window}});
  check_length("overrides in per_layer", std::ssize(o.per_layer));
  for (const AttentionOverrides& layer : o.per_layer) {
    require((is_rotary(o) && layer.rotary) || (!layer.rotary_base && !layer.rotary_scaling),
            "per_layer sets the base or the scaling of a sublayer that is not rotary");
    require_probability("branch_dropout in per_layer", layer.branch_dropout.value_or(0));
  }
}

void check_positions(const StackOptions& o, bool causal) {
  const StackOptions usual;
  if (is_rotary(o)) {
    require(o.rotary_dims % 2 == 0 && o.rotary_dims <= o.head_dim,
            "rotary_dims {} must be even and at most head_dim {}", o.rotary_dims, o.head_dim);
    require(o.rotary_base > 0, "rotary_base must be positive, not {}", o.rotary_base);
  } else {
    require(o.rotary_dims == o.head_dim, "rotary_dims is set, but positions is not rotary");
    require(o.rotary_base == usual.rotary_base, "rotary_base is set, but positions is not rotary");
    require(o.rotary_scaling.factor == 1 && o.rotary_scaling.rule == RotaryRule::linear,
            "rotary_scaling is set, but positions is not rotary");
  }
  if (o.positions == Positions::relative) {
    const Dim fewest = causal ? 2 : 4;
    require(o.relative_buckets >= fewest, "relative_buckets must be at least {}, not {}", fewest,
            o.relative_buckets);
    const Dim exact = o.relative_buckets / fewest;
    require(o.relative_max_distance > exact && o.relative_max_distance <= largest_relative_distance,
            "with {} buckets, relative_max_distance must be in [{}, {}], not {}",
            o.relative_buckets, exact + 1, largest_relative_distance, o.relative_max_distance);
  } else {
    require(o.relative_buckets == usual.relative_buckets,
            "relative_buckets is set, but positions is not relative");
    require(o.relative_max_distance == usual.relative_max_distance,
            "relative_max_distance is set, but positions is not relative");
  }
}

void check_experts(const StackOptions& o) {
  const ExpertOptions usual;
  const ExpertOptions& e = o.experts;
  require_not_negative({{"experts.count", e.count}});
  require(e.count > 0 ||
              (e.top_k == usual.top_k && !e.normalize && e.balance_weight == usual.balance_weight),
          "options of the experts are set, but experts.count is 0");
  require(e.count == 0 || sublayer_order(o).find('f') != std::string::npos,
          "experts.count is set, but the sublayers '{}' have no feed-forward", sublayer_order(o));
}

}  // namespace

void fill_defaults(StackOptions& o) {
  require_positive({{"dim", o.dim}, {"depth", o.depth}, {"heads", o.heads}});
  require_not_negative({{"window", o.window}, {"sandwich_coef", o.sandwich_coef}});
  o.head_dim = size_or("head_dim", o.head_dim, o.dim / o.heads);
  require(o.head_dim > 0, "dim {} is too small for {} heads; set head_dim", o.dim, o.heads);
  o.value_head_dim = size_or("value_head_dim", o.value_head_dim, o.head_dim);
  o.kv_heads = size_or("kv_heads", o.kv_heads, o.heads);
  o.rotary_dims = size_or("rotary_dims", o.rotary_dims, o.head_dim);
  o.ff_dim = size_or("ff_dim", o.ff_dim, product(4, o.dim));
  o.context_dim = size_or("context_dim", o.context_dim, o.dim);
  o.attention_output_bias = o.attention_output_bias.value_or(o.attention_bias);
  o.activation = o.activation.value_or(Activation::gelu);
  const bool is_post_norm = o.residual.deepnorm || o.residual.dual;
  o.norm_position = o.norm_position.value_or(is_post_norm ? NormPosition::post : NormPosition::pre);
  o.residual.learned_scale = o.residual.learned_scale || o.residual.deepnorm;
  if (o.positions == Positions::dynamic) {
    Dim& width = o.position_variants.dynamic.dim;
    width = size_or("position_variants.dynamic.dim", width, std::max<Dim>(o.dim / 4, 1));
  }
  o.cross_attend = o.cross_attend || o.custom_layers.find('c') != std::string::npos;
}

StackOptions resolved(StackOptions options, bool causal) {
  fill_defaults(options);
  check_order(options);
  check_layer_lists(options);
  check_experts(options);
  check_variants(options, causal);
  require(options.norm == Norm::rms || !options.norm_weights.zero_centered,
          "norm_weights.zero_centered is set, but norm is not rms");
  check_positions(options, causal);
  require_probability("attention_dropout", options.attention_dropout);
  require_probability("ff_dropout", options.ff_dropout);
  require_probability("branch_dropout", options.branch_dropout);
  require_probability("layer_dropout", options.layer_dropout);
  return options;
}

std::string sublayer_order(const StackOptions& o) {
  if (!o.custom_layers.empty()) return o.custom_layers;
  std::string block = o.macaron ? "f" : "";
  if (!o.only_cross) block += 'a';
  if (o.cross_attend) block += 'c';
  block += 'f';
  if (o.sublayers.par_ratio != 0) return par_order(block, o.depth, o.sublayers.par_ratio);
  const auto outer = static_cast<std::size_t>(o.sandwich_coef);
  std::string order(outer, 'a');
  for (Dim i = o.sandwich_coef; i < o.depth; ++i) order += block;
  return order.append(outer, 'f');
}

std::vector<AttentionSettings> attention_settings(const StackOptions& o) {
  std::vector<AttentionSettings> layers(std::ranges::count(sublayer_order(o), 'a'));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const AttentionOverrides own = o.per_layer.empty() ? AttentionOverrides() : o.per_layer[i];
    layers[i] = {.window = o.windows.empty() ? o.window : o.windows[i],
                 .scale = own.scale.value_or(o.scores.scale.value_or(1 / std::sqrt(o.head_dim))),
                 .norm = own.norm,
                 .rotary = is_rotary(o) && own.rotary,
                 .rotary_base = own.rotary_base.value_or(o.rotary_base),
                 .rotary_scaling = own.rotary_scaling.value_or(o.rotary_scaling)};
  }
  return layers;
}

}  // namespace reel::nn::detail
