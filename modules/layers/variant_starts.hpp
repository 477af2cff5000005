#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "reel/nn/layer_variants.hpp"
#include "reel/nn/module.hpp"

// The initial values that variants call for.
namespace reel::nn::detail {

/// Initializes by each pattern, passing over those that the options left without a match.
/// A blank module stays blank.
void initialize_present(Module& module, std::initializer_list<std::string_view> patterns,
                        const Initializer& initializer);

// Each of these is for the layers of `module` whose parameters' names begin with the pattern
// `prefix`, if there are any.
void start_attention(Module& module, const std::string& prefix, Dim heads,
                     const AttentionVariants& variants);
void start_feed_forward(Module& module, const std::string& prefix,
                        const FeedForwardVariants& variants);

}  // namespace reel::nn::detail
