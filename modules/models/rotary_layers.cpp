#include "models/rotary_layers.hpp"

#include <algorithm>

#include "models/stack_inputs.hpp"
#include "models/stack_options.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

RotaryLayers::RotaryLayers(const StackOptions& options) : dims_(options.rotary_dims) {
  if (options.positions != Positions::rotary) return;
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

std::vector<HeadsHook> RotaryLayers::hooks(const Tensor& x, const StackInputs& inputs) const {
  std::vector<HeadsHook> shared;
  for (RotationOptions options : distinct_) {
    options.dtype = x.dtype();
    const Tensor positions = token_positions(x, inputs);
    const Tensor for_all_heads = positions.rank() == 2 ? unsqueeze(positions, 1) : positions;
    shared.emplace_back([turn = rotation(for_all_heads, dims_, options)](const Heads& heads) {
      return Heads{rotary(heads.queries, turn), rotary(heads.keys, turn), heads.values};
    });
  }
  std::vector<HeadsHook> hooks;
  hooks.reserve(places_.size());
  for (const auto& place : places_) hooks.push_back(place ? shared[*place] : HeadsHook());
  return hooks;
}

}  // namespace reel::nn::detail
