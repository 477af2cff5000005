#pragma once

#include "io/files.hpp"
#include "reel/tensor.hpp"

namespace reel::detail {

/// The tensor whose elements start at byte `offset` of the file, over a mapping of its own. It is
/// undefined where reading is the better or the only way: under a page, or at an unaligned offset.
Tensor map_tensor(const InputFile& file, Dim offset, const Shape& shape, DType dtype);

}  // namespace reel::detail
