#pragma once

#include "reel/tensor.hpp"

// These compositions define AdamW's small state. dtypes/moment_codes.hpp describes it.
namespace reel::detail {

/// Returns the f32 values that integer codes stand for, in their shape.
Tensor decoded_moment(const Tensor& codes, const Tensor& units);

/// Overwrites the codes and their units. `noise` [blocks, 1] is uniform in [0, 1).
void encode_moment(const Tensor& values, const Tensor& noise, const Tensor& codes,
                   const Tensor& units);

}  // namespace reel::detail
