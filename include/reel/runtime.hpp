#pragma once

#include <string>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"

// Settings and statistics of the CPU back end, for the whole process.
namespace reel {

/// The threads that one op may use. The default is OpenMP's. No result depends on it.
/// While other programs keep cores busy, reel uses fewer.
Dim threads();
void set_threads(Dim count, Where where = {});

struct MemoryStats {
  /// Held by tensors and running kernels.
  Dim live_bytes = 0;
  Dim peak_bytes = 0;
  /// Freed and kept for reuse: up to about the peak, or 64 MiB if that is more.
  Dim cached_bytes = 0;
};

MemoryStats memory_stats();

/// Returns the cached blocks to the system, and restarts the peak from what is live.
void release_cached_memory();

/// The most that `live_bytes` may reach, or 0, the default, for no limit. An op that would pass it
/// throws an Error with the size that it asked for. Cached memory gives way to live memory.
Dim memory_limit();
void set_memory_limit(Dim bytes, Where where = {});

/// One way of multiplying matrices.
struct MatrixEngine {
  /// A short name, such as "gemv".
  std::string name{};
  /// The products that it takes, in words.
  std::string description{};
  /// False if REEL_GEMM leaves it out.
  bool in_use = false;
};

struct CpuInfo {
  /// The instruction set of the vector kernels, such as "AVX2".
  std::string vector_target{};
  /// OpenBLAS's name for its kernels, such as "Zen".
  std::string blas_kernel{};
  /// False if REEL_GEMM=blas, or the CPU, sends every product to OpenBLAS.
  bool tile_kernel = false;
  /// Whether MixedPrecision gets bf16 products. It takes a bf16 engine that is in use.
  bool bf16_products = false;
  /// Those that this CPU can run. A product goes to the first in use that takes it.
  std::vector<MatrixEngine> matrix_engines{};
};

CpuInfo cpu_info();

}  // namespace reel
