#pragma once

#include <array>

#include "core/fused_kernels.hpp"
#include "cpu/gemm/prefetcher.hpp"

namespace reel::detail::host {

/// An Epilogue is the element-wise work that follows a product. It runs on each part of the result
/// as that is finished, while it is still in the cache.
struct Epilogue {
  struct Part {
    Dim row, column, rows, columns;
  };

  /// The product's whole result.
  const View& out;
  /// This optional row is added first. It is a bias for which the product's addend had no room.
  const View& bias;
  const GateCall* gate;

  void run(const Part& part) const;

  /// Covers what `run` will read and write beside the result.
  std::array<Prefetcher, 3> prefetchers(const Part& part) const;
};

}  // namespace reel::detail::host
