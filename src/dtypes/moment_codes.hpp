#pragma once

#include "reel/shape.hpp"

// AdamW's small state keeps its two means as integer codes, block by block. With c a code over the
// largest that its dtype holds,
//   mean = unit * c * |c|   and   sqrt(mean_square) = unit * c * c,
// where a block's unit is its largest such magnitude. The squares give 8 bits a range of 65,025 to
// 1. A code is rounded up with the probability of its fraction, or a mean that moves by a
// thousandth in a step would never move. A mean square above 0 never gets the code 0, by which a
// step divides.
namespace reel::detail {

constexpr Dim moment_block = 256;

/// The root of a mean square is cut to this, so that one overflow does not spoil its whole block.
constexpr double largest_moment_root = 1e19;

}  // namespace reel::detail
