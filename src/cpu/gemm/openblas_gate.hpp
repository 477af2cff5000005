#pragma once

#include "reel/shape.hpp"

namespace reel::detail::host {

/// OpenBLAS maps, and then keeps, this much address space for each thread that is in it at once.
constexpr Dim blas_buffer_bytes = Dim{128} << 20;

/// A permit admits this thread to OpenBLAS for as long as it lives, and keeps OpenBLAS on this
/// thread, as its own threads would change the bits. It waits while OpenBLAS has no buffer to
/// spare.
class BlasPermit {
 public:
  BlasPermit();
  BlasPermit(const BlasPermit&) = delete;
  BlasPermit& operator=(const BlasPermit&) = delete;
  ~BlasPermit();

  /// It is not if the system refuses even one buffer. OpenBLAS would then retry for ever.
  bool is_granted() const { return is_granted_; }

 private:
  bool is_granted_;
  int omp_threads_ = 0;
};

}  // namespace reel::detail::host
