#pragma once

#include "cpu/gemm/matrix.hpp"

// A quantized weight is interleaved once, so that a vector's lanes belong to different rows and no
// sum ever crosses them. A panel has 32 rows. Each field of a block, which is an f16 or a word of
// four bytes, lies beside the same field of the other rows' blocks. So the field at byte b of a
// block starts at byte 32 b of the panel's, and no bit is changed or added.
namespace reel::detail::host {

constexpr Dim panel_rows = 32;

extern const WeightPacking block_panels;

/// Interleaves the rows of `plain` from `first` on into one panel. Missing rows are zeros.
void pack_block_panel(const View& plain, Dim first, std::byte* panel);

}  // namespace reel::detail::host
