#include "layers/variant_starts.hpp"

#include "layers/fan_in.hpp"

namespace reel::nn::detail {

void initialize_present(Module& module, std::initializer_list<std::string_view> patterns,
                        const Initializer& initializer) {
  if (module.scope().is_blank()) return;
  const NamedTensors parameters = module.parameters().filter(
      [&](const NamedTensor& entry) { return !module.scope().is_fetched(entry.name); });
  for (const std::string_view pattern : patterns) {
    if (!parameters.matching(pattern).empty()) module.initialize(pattern, initializer);
  }
}

void start_attention(Module& module, const std::string& prefix, Dim heads,
                     const AttentionVariants& variants) {
  if (variants.talking_heads) initialize_present(module, {prefix + "*_mix"}, fan_in_uniform(heads));
  if (variants.gate_values) {
    initialize_present(module, {prefix + "value_gate.weight"}, init::constant(0));
    initialize_present(module, {prefix + "value_gate.bias"}, init::constant(1));
  }
  if (variants.zero_init_output)
    initialize_present(module, {prefix + "output.*"}, init::constant(0));
}

void start_feed_forward(Module& module, const std::string& prefix,
                        const FeedForwardVariants& variants) {
  if (variants.zero_init_output) initialize_present(module, {prefix + "down.*"}, init::constant(0));
}

}  // namespace reel::nn::detail
