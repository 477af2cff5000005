#include "models/stack_variants.hpp"

#include <algorithm>
#include <cmath>

#include "layers/checks.hpp"
#include "models/stack_options.hpp"

namespace reel::nn::detail {
namespace {

void check_position_variants(const StackOptions& o, bool causal) {
  const PositionVariants& v = o.position_variants;
  require(!v.also_rotary || (o.positions != Positions::none && o.positions != Positions::rotary),
          "position_variants.also_rotary is set, but positions is not a bias");
  require_at_least_zero("position_variants.xpos_scale_base", v.xpos_scale_base);
  if (v.xpos_scale_base > 0) {
    require(is_rotary(o), "position_variants.xpos_scale_base is set, but positions is not rotary");
    require(causal,
            "position_variants.xpos_scale_base is for a Decoder, as xPos would magnify "
            "the scores of later keys");
  }
  require(v.alibi_heads == 0 || o.positions == Positions::alibi,
          "position_variants.alibi_heads is set, but positions is not alibi");
  require(v.alibi_heads >= 0 && v.alibi_heads <= o.heads,
          "position_variants.alibi_heads must be in [0, {}], not {}", o.heads, v.alibi_heads);
  require(o.positions == Positions::dynamic || v.dynamic == DynamicBiasOptions(),
          "position_variants.dynamic is set, but positions is not dynamic");
  require_positive({{"position_variants.dynamic.depth", v.dynamic.depth}});
}

void check_residual(const StackOptions& o) {
  const ResidualOptions& r = o.residual;
  require(std::isfinite(r.layer_scale.value_or(1)), "residual.layer_scale must be finite");
  require(std::isfinite(r.scale), "residual.scale must be finite, not {}", r.scale);
  require(!r.gated || (r.scale == 1 && !r.deepnorm),
          "residual.gated replaces the sum, so residual.scale and residual.deepnorm cannot apply");
  require(!(r.deepnorm || r.dual) || o.norm_position == NormPosition::post,
          "residual.{} needs norm_position post", r.dual ? "dual" : "deepnorm");
  if (r.deepnorm) {
    require(r.scale == 1, "residual.deepnorm sets the scale, so residual.scale cannot apply");
    require(!r.dual, "residual.deepnorm and residual.dual cannot both be set");
    require(!o.attention.zero_init_output && !o.feed_forward.zero_init_output,
            "residual.deepnorm sets the initial values, so zero_init_output cannot apply");
  }
  require(r.dual || r.dual_scale == 1, "residual.dual_scale is set, but residual.dual is not");
  require(r.dual_scale > 0 && r.dual_scale <= 1, "residual.dual_scale must be in (0, 1], not {}",
          r.dual_scale);
}

void check_sublayers(const StackOptions& o) {
  const SublayerOptions& s = o.sublayers;
  require(s.par_ratio == 0 || (o.custom_layers.empty() && o.sandwich_coef == 0),
          "sublayers.par_ratio gives the order, so custom_layers and sandwich_coef cannot apply");
  require(s.context_dropout >= 0 && s.context_dropout < 1,
          "sublayers.context_dropout must be in [0, 1), not {}", s.context_dropout);
  require(s.context_dropout == 0 || o.cross_attend,
          "sublayers.context_dropout is set, but cross_attend is not");
  require_not_negative({{"sublayers.shift_tokens", s.shift_tokens}});
  if (s.each.empty()) return;
  const std::string order = sublayer_order(o);
  require(s.each.size() == order.size(),
          "there are {} overrides in sublayers.each for the {} of '{}'", s.each.size(),
          order.size(), order);
  for (const SublayerOverrides& own : s.each) {
    require_probability("layer_dropout in sublayers.each", own.layer_dropout.value_or(0));
    require_not_negative({{"shift_tokens in sublayers.each", own.shift_tokens.value_or(0)}});
  }
}

}  // namespace

void check_variants(const StackOptions& options, bool causal) {
  check_position_variants(options, causal);
  check_residual(options);
  check_sublayers(options);
  const NormWeightOptions& weights = options.norm_weights;
  require(weights.learned || (options.norm != Norm::scale && !weights.zero_centered),
          "norm_weights.learned is false, but a scale norm or a zero-centred one needs its weight");
}

std::string par_order(std::string block, Dim depth, Dim ratio) {
  const Dim total = product(depth, std::ssize(block));
  require(ratio > 1 && ratio <= total, "sublayers.par_ratio must be in [2, {}], not {}", total,
          ratio);
  // The blocks are spread over the first two thirds of the stack.
  const Dim blocks = total / ratio;
  const Dim early = product(2, total) / 3;
  const Dim width = (early + early / blocks) / blocks;
  std::erase(block, 'f');
  require(std::ssize(block) <= width, "sublayers.par_ratio {} leaves no room for {} times '{}'",
          ratio, blocks, block);
  block.resize(width, 'f');
  std::string order;
  for (Dim i = 0; i < blocks; ++i) order += block;
  order.resize(std::max(total, blocks * width), 'f');
  return order;
}

SublayerSettings sublayer_settings(const StackOptions& o, std::size_t index, bool causal) {
  const SublayerOverrides own =
      o.sublayers.each.empty() ? SublayerOverrides() : o.sublayers.each[index];
  return {.layer_dropout = own.layer_dropout.value_or(o.layer_dropout),
          .shift_tokens = own.shift_tokens.value_or(o.sublayers.shift_tokens),
          .causal = causal};
}

}  // namespace reel::nn::detail
