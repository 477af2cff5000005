#pragma once

#include <string>

#include "reel/tensor.hpp"

namespace example {

/// Writes grey images [rows, columns, height, width], from 0 for black to 1, as one enlarged sheet.
void write_png(const std::string& path, const reel::Tensor& images);

}  // namespace example
