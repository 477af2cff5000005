#pragma once

#include <cstddef>
#include <span>

#include "reel/tensor.hpp"

// DetectAnomalies runs these checks.
namespace reel::detail {

void check_forward(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
void check_gradient(const Tensor& gradient, std::size_t input);

}  // namespace reel::detail
