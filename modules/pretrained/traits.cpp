#include "pretrained/traits.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <concepts>

#include "models/stack_options.hpp"

namespace reel::nn::detail {
namespace {

template <class Enum>
const char* enum_text(Enum value, std::initializer_list<const char*> names) {
  return std::vector(names).at(static_cast<std::size_t>(value));
}

const char* trait_text(Activation activation) {
  return enum_text(activation, {"linear", "relu", "relu_squared", "gelu", "gelu_tanh", "silu",
                                "sigmoid", "tanh"});
}

const char* trait_text(Pooling pooling) {
  return enum_text(pooling, {"first", "max", "mean", "mean_sqrt_length", "weighted_mean", "last"});
}

std::string trait_text(std::integral auto value) { return fmt::format("{}", value); }

/// As many digits as f32 keeps, since a config may hold a number's square or its inverse.
std::string trait_text(double number) { return fmt::format("{:.7g}", number); }

std::string trait_text(const RotaryScaling& s) {
  if (s == RotaryScaling()) return "{}";
  return fmt::format("{{{}, {}, {}, {}, {}, {}, {}, {}, {}}}", s.factor, s.original_length,
                     s.low_turns, s.high_turns,
                     enum_text(s.rule, {"linear", "yarn", "dynamic", "long_rope"}),
                     s.attention_factor, s.truncate, s.short_factors, s.long_factors);
}

struct TraitList {
  void add(const std::string& option, const auto& value) {
    traits.push_back({prefix + option, fmt::format("{}", value)});
  }

  void add_bias(const std::string& option, bool has_bias) {
    add(option, has_bias);
    traits.back().lacks_bias = !has_bias;
  }

  void add_list(const std::string& option, const std::vector<std::string>& values) {
    add(option, fmt::format("{{{}}}", fmt::join(values, ", ")));
  }

  /// Gives one value if all layers have it.
  template <class Value>
  void add_by_layer(const std::string& option, const std::vector<AttentionSettings>& layers,
                    Value AttentionSettings::*field) {
    std::vector<std::string> values;
    values.reserve(layers.size());
    for (const AttentionSettings& layer : layers) values.push_back(trait_text(layer.*field));
    if (values.empty()) return;
    if (std::ranges::count(values, values[0]) == std::ssize(values)) return add(option, values[0]);
    add_list(option, values);
  }

  std::string prefix{};
  std::vector<Trait> traits{};
};

void add_layer_traits(TraitList& list, const StackOptions& o) {
  std::vector<AttentionSettings> layers = attention_settings(o);
  list.add_by_layer("window", layers, &AttentionSettings::window);
  list.add_by_layer("scores.scale", layers, &AttentionSettings::scale);
  list.add_by_layer("per_layer.norm", layers, &AttentionSettings::norm);
  if (o.positions != Positions::rotary) return;
  list.add("rotary_dims", o.rotary_dims);
  list.add_by_layer("per_layer.rotary", layers, &AttentionSettings::rotary);
  std::erase_if(layers, [](const AttentionSettings& layer) { return !layer.rotary; });
  list.add_by_layer("rotary_base", layers, &AttentionSettings::rotary_base);
  list.add_by_layer("rotary_scaling", layers, &AttentionSettings::rotary_scaling);
}

/// No family has any of these. Those that only set initial values or act in training are left out.
void add_variant_traits(TraitList& list, const StackOptions& o) {
  list.add("norm_weights.learned", o.norm_weights.learned);
  const AttentionVariants& attention = o.attention;
  list.add("attention.talking_heads", attention.talking_heads);
  list.add("attention.top_k", attention.top_k);
  list.add("attention.learned_keys", attention.learned_keys);
  list.add("attention.zero_key", attention.zero_key);
  list.add("attention.cosine", attention.cosine ? "set" : "unset");
  list.add("attention.shared_kv", attention.shared_kv);
  list.add("attention.tensor_product", attention.tensor_product);
  list.add("attention.unbiased_keys", attention.unbiased_keys);
  list.add("attention.head_scale", attention.head_scale);
  list.add("attention.gate_values", attention.gate_values);
  list.add("attention.gate_output", attention.gate_output);
  list.add("experts.count", o.experts.count);
  list.add("feed_forward.glu_multiplier", o.feed_forward.glu_multiplier);
  list.add("feed_forward.hidden_norm", o.feed_forward.hidden_norm);
  list.add("position_variants.also_rotary", o.position_variants.also_rotary);
  list.add("position_variants.xpos_scale_base", o.position_variants.xpos_scale_base);
  list.add("position_variants.alibi_heads", o.position_variants.alibi_heads);
  list.add("residual.deepnorm", o.residual.deepnorm);
  list.add("residual.scale", o.residual.scale);
  list.add("residual.learned_scale", o.residual.learned_scale);
  list.add("residual.layer_scale", o.residual.layer_scale ? "set" : "unset");
  list.add("residual.gated", o.residual.gated);
  list.add("residual.dual", o.residual.dual);
  list.add("sublayers.par_ratio", o.sublayers.par_ratio);
  Dim shift = o.sublayers.each.empty() ? o.sublayers.shift_tokens : 0;
  for (const SublayerOverrides& own : o.sublayers.each) {
    shift = std::max(shift, own.shift_tokens.value_or(o.sublayers.shift_tokens));
  }
  list.add("sublayers.shift_tokens", shift);
}

void add_stack_traits(TraitList& list, const char* name, const StackOptions& o) {
  list.prefix = std::string(name) + ".";
  list.add("head_dim", o.head_dim);
  list.add("value_head_dim", o.value_head_dim);
  list.add("kv_heads", o.kv_heads);
  list.add_bias("attention_bias", o.attention_bias);
  list.add_bias("attention_output_bias", *o.attention_output_bias);
  list.add("qk_norm", o.qk_norm);
  list.add("positions", enum_text(o.positions, {"none", "rotary", "alibi", "relative", "dynamic"}));
  if (o.positions == Positions::relative) {
    list.add("relative_buckets", o.relative_buckets);
    list.add("relative_max_distance", o.relative_max_distance);
  }
  list.add("activation", trait_text(*o.activation));
  list.add("glu", o.glu);
  list.add_bias("ff_bias", o.ff_bias);
  list.add("norm", enum_text(o.norm, {"layer", "rms", "scale"}));
  list.add("norm_position", enum_text(*o.norm_position, {"pre", "post", "sandwich"}));
  if (o.norm == Norm::layer) list.add_bias("norm_bias", o.norm_bias);
  list.add("norm_eps", trait_text(o.norm_eps));
  list.add("cross_attend", o.cross_attend);
  list.add("macaron", o.macaron);
  list.add("sandwich_coef", o.sandwich_coef);
  list.add("custom_layers", '"' + o.custom_layers + '"');
  list.add("residual_attn", o.residual_attn);
  list.add("scores.soft_cap", trait_text(o.scores.soft_cap));
  list.add("norm_weights.zero_centered", o.norm_weights.zero_centered);
  add_variant_traits(list, o);
  add_layer_traits(list, o);
  list.prefix.clear();
}

void add_traits(TraitList& list, const LanguageModelOptions& o) {
  list.add("max_length", o.max_length);
  add_stack_traits(list, "decoder", o.decoder);
  list.add("embedding_scale", trait_text(o.embedding_scale));
  list.add("logit_soft_cap", trait_text(o.logit_soft_cap));
}

void add_traits(TraitList& list, const TextEncoderOptions& o) {
  list.add("max_length", o.max_length);
  add_stack_traits(list, "encoder", o.encoder);
  const HeadOptions& head = o.head_layers;
  std::vector<std::string> modes;
  modes.reserve(head.pooling.size());
  for (const Pooling mode : head.pooling) modes.emplace_back(trait_text(mode));
  list.add_list("head_layers.pooling", modes);
  std::vector<std::string> layers;
  for (const HeadLayer& layer : head.dense) {
    layers.push_back(fmt::format("{{{}, {}}}", layer.dim, trait_text(layer.activation)));
    list.add_bias(fmt::format("head_layers.dense[{}].bias", layers.size() - 1), layer.bias);
  }
  list.add_list("head_layers.dense", layers);
  list.add("head_layers.norm", head.norm);
  if (o.head.task != Task::embed) list.add_bias("head_layers.logit_bias", head.logit_bias);
  list.add("position_offset", o.position_offset);
  list.add("decoder.depth", o.decoder.depth);
  list.add("token_types", o.token_types);
  list.add("positions_after_padding", o.positions_after_padding);
  if (o.positions_after_padding) list.add("padding_index", *o.padding_index);
}

}  // namespace

std::vector<Trait> traits_of(const SkeletonOptions& options) {
  TraitList list;
  const auto* decoder = std::get_if<LanguageModelOptions>(&options);
  decoder != nullptr ? add_traits(list, *decoder)
                     : add_traits(list, std::get<TextEncoderOptions>(options));
  return list.traits;
}

}  // namespace reel::nn::detail
