#include "reference_cases/variants.hpp"

namespace reel::reference {

void read_variants(Call& c, nn::StackOptions& o) {
  o.scores.scale = c.optional<double>("score_scale");
  c.read("rotary_factor", o.rotary_scaling.factor);
  c.read("norm_weight", o.norm_weights.learned);

  nn::AttentionVariants& attention = o.attention;
  c.read("talking_heads", attention.talking_heads);
  c.read("top_k", attention.top_k);
  c.read("learned_keys", attention.learned_keys);
  c.read("zero_key", attention.zero_key);
  if (const auto groups = c.optional<Dim>("cosine_groups")) {
    c.read("cosine_scale", attention.cosine.emplace(nn::CosineOptions{*groups}).learned_scale);
  }
  c.read("shared_kv", attention.shared_kv);
  c.read("tensor_product", attention.tensor_product);
  c.read("head_scale", attention.head_scale);
  c.read("gate_values", attention.gate_values);
  c.read("gate_output", attention.gate_output);

  c.read("glu_multiplier", o.feed_forward.glu_multiplier);
  c.read("hidden_norm", o.feed_forward.hidden_norm);

  nn::PositionVariants& positions = o.position_variants;
  c.read("also_rotary", positions.also_rotary);
  c.read("xpos_scale_base", positions.xpos_scale_base);
  c.read("alibi_heads", positions.alibi_heads);
  c.read("dynamic_depth", positions.dynamic.depth);
  c.read("dynamic_log_distance", positions.dynamic.log_distance);
  c.read("dynamic_norm", positions.dynamic.norm);

  c.read("residual_scale", o.residual.scale);
  c.read("learned_residual_scale", o.residual.learned_scale);
  c.read("gated_residual", o.residual.gated);
  c.read("deepnorm", o.residual.deepnorm);
  c.read("dual", o.residual.dual);
  c.read("dual_scale", o.residual.dual_scale);

  c.read("par_ratio", o.sublayers.par_ratio);
  c.read("shift_tokens", o.sublayers.shift_tokens);
  for (const Dim shift : c.integers("shifts")) o.sublayers.each.push_back({.shift_tokens = shift});
}

nn::Memories read_memories(Call& c) {
  nn::Memories memories{.mask = c.optional_input("memory_mask")};
  for (Dim i = 0; i < c.optional<Dim>("memories").value_or(0); ++i) {
    memories.hidden.push_back(c.optional_input("memory." + std::to_string(i)));
  }
  return memories;
}

}  // namespace reel::reference
