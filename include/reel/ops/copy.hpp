#pragma once

#include "reel/tensor.hpp"

namespace reel {

/// A contiguous copy.
Tensor clone(const Tensor& x, Where where = {});

/// x itself if it is contiguous, and otherwise a copy.
Tensor contiguous(const Tensor& x, Where where = {});

/// x in another dtype, or x itself. To an integer dtype it truncates and saturates, and NaN gives
/// 0.
Tensor cast(const Tensor& x, DType dtype, Where where = {});

/// x on another device, or x itself.
Tensor to_device(const Tensor& x, Device device, Where where = {});

/// Overwrites `destination`, which may be a view, with `source`, broadcast to its shape.
/// The write is not recorded, and a graph that saved the old values refuses to run backward.
/// Unless the destination is a variable or a part of one, throws if either side is on the tape.
void assign(const Tensor& destination, const Operand& source);

}  // namespace reel
