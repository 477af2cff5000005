#include "models/initial_values.hpp"

#include <algorithm>
#include <cmath>

namespace reel::nn::detail {
namespace {

/// DeepNorm's matrices are Glorot normal, and smaller where they carry a branch's values.
void start_deepnorm(Stack& stack) {
  const StackOptions& o = stack.options();
  const double small_gain = std::pow(8 * static_cast<double>(o.depth), -0.25);
  const NamedTensors parameters = stack.parameters();
  for (const NamedTensor& entry : parameters) {
    if (entry.tensor.rank() != 2 || !entry.name.ends_with(".weight")) continue;
    const std::string layer = entry.name.substr(0, entry.name.rfind('.'));
    const auto is_one_of = [&](std::initializer_list<const char*> names) {
      return std::ranges::any_of(names, [&](const char* name) { return layer.ends_with(name); });
    };
    if (is_one_of({"relative_bias"})) continue;
    const bool is_small =
        is_one_of({".value", ".value_gate", ".output", ".output_gate", ".up", ".gate", ".down"});
    // A projection and its gate count as one matrix.
    const bool is_paired = (o.glu && is_one_of({".up", ".gate"})) ||
                           (o.attention.gate_output && is_one_of({".output", ".output_gate"}));
    const auto fans =
        static_cast<double>(entry.tensor.size(0) * (is_paired ? 2 : 1) + entry.tensor.size(1));
    stack.initialize(entry.name, init::normal((is_small ? small_gain : 1) * std::sqrt(2 / fans)));
    if (parameters.contains(layer + ".bias")) stack.initialize(layer + ".bias", init::constant(0));
  }
}

}  // namespace

void initialize_as_bert(Module& module) {
  if (module.scope().is_blank()) return;
  for (const NamedTensor& entry : module.parameters()) {
    // Learned keys and values stand beside activations, and keep their own scale.
    const bool is_memory =
        entry.name.ends_with(".learned_keys") || entry.name.ends_with(".learned_values");
    if (is_memory || module.scope().is_fetched(entry.name)) continue;
    if (entry.tensor.rank() >= 2) module.initialize(entry.name, init::normal(0.02));
    if (entry.name.ends_with(".bias")) module.initialize(entry.name, init::constant(0));
  }
}

void start_variants(Stack& stack) {
  const StackOptions& o = stack.options();
  start_attention(stack, "layers.*.attention.", o.heads, o.attention);
  start_feed_forward(stack, "layers.*.feed_forward.*", o.feed_forward);
  if (o.residual.deepnorm && !stack.scope().is_blank()) start_deepnorm(stack);
}

}  // namespace reel::nn::detail
