#pragma once

#include <vector>

#include "core/backend.hpp"

namespace reel::detail::host {

/// A depthwise convolution copies each plane into a padded one, split by the stride into phases
/// (the polyphase decomposition). Every tap then reads one phase at a fixed offset from the output,
/// so the whole plane is one flat loop. The outputs that fall between the rows are thrown away.
struct DepthwisePlan {
  /// `count` elements of a plane, and as many in a padded one.
  struct Segment {
    Dim plain, padded, count;
  };

  DepthwisePlan(const Shape& size, const Window& window);

  /// The elements of one phase, and of all of them.
  Dim phase_size = 0;
  Dim padded_size = 0;
  /// The distance from the first output to the last, both included.
  Dim span = 0;
  /// Each tap's offset into the padded input.
  std::vector<Dim> offsets;
  /// The input's elements are `stride` apart in these, and the output's are neighbours.
  std::vector<Segment> inputs;
  std::vector<Segment> outputs;
  Dim stride = 1;
};

}  // namespace reel::detail::host
