#pragma once

#include "core/backend.hpp"
#include "reel/tensor.hpp"

namespace reel::detail {

/// `unfolded_conv` with one filter for each channel, plus an optional bias. Its kernels spare the
/// columns, which would be as many times the input as the filter has taps.
Tensor depthwise_conv(const Tensor& images, const Tensor& weight, const Tensor& bias,
                      const Window& window);

}  // namespace reel::detail
