#pragma once

#include <vector>

#include "reel/tensor.hpp"

namespace reel::detail {

/// A bucket's parameters have one dtype, and their gradients travel together.
struct Bucket {
  /// The members are the places of the parameters in their list.
  std::vector<std::size_t> members{};
  DType dtype = DType::f32;
  Dim numel = 0;
};

/// Fills buckets from the last parameter to the first, which is about the order of backward.
/// The plan follows from the list alone, so it is the same on every rank and after a restart.
inline std::vector<Bucket> plan_buckets(const std::vector<Tensor>& parameters, Dim bucket_bytes) {
  std::vector<Bucket> buckets;
  for (std::size_t place = parameters.size(); place-- > 0;) {
    const DType dtype = parameters[place].dtype();
    const Dim numel = parameters[place].numel();
    if (buckets.empty() || buckets.back().dtype != dtype ||
        (buckets.back().numel + numel) * size_of(dtype) > bucket_bytes) {
      buckets.push_back({.dtype = dtype});
    }
    buckets.back().members.push_back(place);
    buckets.back().numel += numel;
  }
  return buckets;
}

}  // namespace reel::detail
