#pragma once

#include <vector>

#include "core/fused_kernels.hpp"
#include "reel/tensor.hpp"

namespace reel::detail {

/// Computes a formula in one pass over floating inputs, which broadcast. If one is on the tape, it
/// is a composition instead, so a derivative rule may use it.
///
///   floor, ceil, round, trunc   x
///   lerp          a, b, weight
///   huber         x, target, delta
///   huber_slope   x, target, delta, factor: the derivative of that by x, times the factor
///   affine        x, centre, scale, shift: (x - centre) * scale + shift
///   affine_sum    those four, then other and factor: the same plus other * factor
Tensor formula(Formula f, const std::vector<Tensor>& inputs);

}  // namespace reel::detail
