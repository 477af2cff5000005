#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "reel/named_tensors.hpp"

// Short digests, to stand for data or weights in a run's identity. Each reads all its input, a
// block at a time. It is a CRC-32, which notices accidents and not forgery.
namespace reel::train {

/// Of the shape and the values. Floating values count as f32, and the others as i64.
std::string fingerprint(const Tensor& values, Where where = {});
/// Of the names, the shapes and the values, with f64 at its full width.
std::string fingerprint(const NamedTensors& tensors, Where where = {});

std::string fingerprint(std::string_view text);
/// Of the texts and the boundaries between them.
std::string fingerprint(const std::vector<std::string>& texts);

}  // namespace reel::train
