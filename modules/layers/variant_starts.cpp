#include "layers/variant_starts.hpp"

#include "layers/fan_in.hpp"

namespace reel::nn::detail {
namespace {

void start_matches(Module& module, const std::string& pattern, const Initializer& initializer) {
  if (module.scope().is_blank() || module.parameters().matching(pattern).empty()) return;
  module.initialize(pattern, initializer);
}

}  // namespace

void start_attention(Module& module, const std::string& prefix, Dim heads,
                     const AttentionVariants& variants) {
  if (variants.talking_heads) start_matches(module, prefix + "*_mix", fan_in_uniform(heads));
  if (variants.gate_values) {
    start_matches(module, prefix + "value_gate.weight", init::constant(0));
    start_matches(module, prefix + "value_gate.bias", init::constant(1));
  }
  if (variants.zero_init_output) start_matches(module, prefix + "output.*", init::constant(0));
}

void start_feed_forward(Module& module, const std::string& prefix,
                        const FeedForwardVariants& variants) {
  if (variants.zero_init_output) start_matches(module, prefix + "down.*", init::constant(0));
}

}  // namespace reel::nn::detail
