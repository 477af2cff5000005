#pragma once

#include "core/fused_kernels.hpp"
#include "core/tensor_impl.hpp"
#include "reel/modes.hpp"

namespace reel::detail {

struct Capture;

/// The modes say how ops run on this thread.
struct Modes {
  bool recording = true;
  bool fusion = true;
  bool anomalies = false;
  bool bf16_products = false;
  bool batch_invariant = false;
  bool exact_products = false;
  /// This is set while a checkpointed block runs.
  Capture* capture = nullptr;
};

inline Modes& modes() {
  static thread_local constinit Modes current;
  return current;
}

inline Precision precision() { return modes().bf16_products ? Precision::bf16 : Precision::full; }

/// Says whether an op on x is recorded.
inline bool is_tracked(const Tensor& x) { return modes().recording && x.requires_grad(); }

/// Returns the fused kernels of x's device, or null if it has none or fusion is off.
inline FusedKernels* fused(const Tensor& x) {
  return modes().fusion ? backend(x).fused() : nullptr;
}

}  // namespace reel::detail
