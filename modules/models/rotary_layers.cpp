#include "models/rotary_layers.hpp"

#include <algorithm>

#include "models/stack_inputs.hpp"
#include "models/stack_memories.hpp"
#include "models/stack_options.hpp"
#include "models/stack_variants.hpp"
#include "models/xpos.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

Rotation rotation_for(const Tensor& positions, const StackInputs& inputs, Dim dims,
                      const RotationOptions& options) {
  const RotaryRule rule = options.scaling.rule;
  if (inputs.paged == nullptr || (rule != RotaryRule::dynamic && rule != RotaryRule::long_rope)) {
    return rotation(positions, dims, options);
  }
  // These rules go by a row's last position, so each token gets a row with its own text's.
  const Tensor lengths =
      inputs.paged->text_lengths(options.scaling.original_length, rule == RotaryRule::long_rope);
  const Rotation both = rotation(stack({positions, lengths - 1}, -1), dims, options);
  return {select(both.cos, 1, 0), select(both.sin, 1, 0), both.interleaved};
}

/// Turns x, whose tokens are the rotation's last.
Tensor turned(const Tensor& x, const Rotation& turn) {
  const Dim length = turn.cos.size(-2);
  if (x.size(-2) == length) return rotary(x, turn);
  const auto last = [&](const Tensor& all) { return slice(all, -2, length - x.size(-2), length); };
  return rotary(x, {last(turn.cos), last(turn.sin), turn.interleaved});
}

}  // namespace

RotaryLayers::RotaryLayers(const StackOptions& options)
    : dims_(options.rotary_dims), xpos_scale_base_(options.position_variants.xpos_scale_base) {
  if (!is_rotary(options)) return;
  for (const AttentionSettings& layer : attention_settings(options)) {
    places_.emplace_back();
    if (!layer.rotary) continue;
    const RotationOptions own{.base = layer.rotary_base, .scaling = layer.rotary_scaling};
    const auto same = std::find_if(distinct_.begin(), distinct_.end(), [&](const auto& other) {
      return other.base == own.base && other.scaling == own.scaling;
    });
    places_.back() = same - distinct_.begin();
    if (same == distinct_.end()) distinct_.push_back(own);
  }
}

std::vector<HeadsHook> RotaryLayers::hooks(const Tensor& x, const StackInputs& inputs,
                                           Dim remembered) const {
  if (distinct_.empty()) return {};
  Tensor positions = with_earlier_positions(token_positions(x, inputs), remembered);
  if (positions.rank() == 2) positions = unsqueeze(positions, 1);
  const Tensor fade =
      xpos_scale_base_ > 0 ? xpos_factors(positions, dims_, xpos_scale_base_, x.dtype()) : Tensor();
  std::vector<HeadsHook> shared;
  for (RotationOptions options : distinct_) {
    options.dtype = x.dtype();
    Rotation queries = rotation_for(positions, inputs, dims_, options);
    Rotation keys = queries;
    if (fade.defined()) {
      queries = {keys.cos * fade, keys.sin * fade, keys.interleaved};
      keys = {keys.cos / fade, keys.sin / fade, keys.interleaved};
    }
    shared.emplace_back([queries, keys](const Heads& heads) {
      return Heads{turned(heads.queries, queries), turned(heads.keys, keys), heads.values};
    });
  }
  std::vector<HeadsHook> hooks;
  hooks.reserve(places_.size());
  for (const auto& place : places_) hooks.push_back(place ? shared[*place] : HeadsHook());
  return hooks;
}

}  // namespace reel::nn::detail
