#pragma once

#include "common/example.hpp"

namespace example {

inline constexpr Dim side = 28;

/// Each [count, 1, side, side], from 0 for black to 1.
struct Images {
  Tensor training{};
  Tensor test{};
};

/// Reads Fashion-MNIST, or any set with MNIST's file names and format, gzipped or not.
Images read_images(const std::string& folder);

/// Ellipses and rectangles of random place, size, angle and shade.
Images generate_shapes(Key key);

}  // namespace example
