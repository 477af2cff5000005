#pragma once

#include <string>

#include "reel/nn/layer_variants.hpp"
#include "reel/nn/module.hpp"

// The initial values that variants call for. Each goes to the layers of `module` whose parameters'
// names begin with the pattern `prefix`, if there are any.
namespace reel::nn::detail {

void start_attention(Module& module, const std::string& prefix, Dim heads,
                     const AttentionVariants& variants);
void start_feed_forward(Module& module, const std::string& prefix,
                        const FeedForwardVariants& variants);

}  // namespace reel::nn::detail
