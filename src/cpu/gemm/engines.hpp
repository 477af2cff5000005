#pragma once

#include <span>
#include <type_traits>

#include "cpu/gemm/int8_product.hpp"
#include "cpu/gemm/matrix.hpp"
#include "cpu/gemm/row_scheduler.hpp"
#include "cpu/paths.hpp"
#include "reel/modes.hpp"

// A matrix engine is one way of multiplying matrices. To add one, write its engine_*.cpp, declare
// its functions in engine_functions.hpp, and give it a row in engines.cpp.
namespace reel::detail::host {

/// An engine is chosen by these facts alone, so the choice never depends on the thread count.
struct GemmRequest {
  /// The result has this dtype.
  DType dtype;
  Precision precision;
  Dim rows, columns;
  DType right_dtype = dtype;
  /// One of the right factor's strides is 1.
  bool right_has_unit_stride = false;
  /// The product is a linear layer's, in which both factors are consecutive along the depth.
  bool is_rows_by_rows = false;
  Dim depth = 0;
  /// Only a product under MixedPrecision has another, which is bf16.
  DType left_dtype = dtype;
  /// See thin.hpp.
  bool is_thin = false;
  /// The right factor is quantized along the depth, and the left one may be rounded to suit it.
  bool suits_int8 = false;
};

/// A smaller product would leave most of a microkernel's tile empty.
constexpr bool fills_tiles(Dim rows, Dim columns) { return rows >= 4 && columns >= 8; }

/// A Partition says how the threads divide a product.
enum class Partition {
  /// The engine's bits depend on the cut, so the tiles follow from the shape alone.
  fixed_tiles,
  /// Any cut gives the same bits. The threads share a single product through a RowScheduler.
  /// Such an engine runs a product's epilogue and sums its left factor itself, in blocking.hpp.
  work_stealing,
  /// The time goes into reading the right factor, so each task takes a long strip of its columns.
  column_strips,
  /// The product is turned, and cut along its depth, before it goes in strips. See thin.hpp.
  thin,
  /// Bands of rows by strips of panels. See int8_product.hpp.
  int8,
};

struct GemmEngine {
  const char* name;
  const char* description;

  /// Says whether this CPU, with the vector target that is running, can run the engine.
  bool (*is_supported)();
  /// Says whether REEL_GEMM leaves the engine in use.
  bool (*is_enabled)();
  bool (*takes)(const GemmRequest&);
  /// Says whether the engine reads a storage dtype itself. Otherwise it gets decoded blocks.
  bool (*reads_stored)(const GemmRequest&);

  /// The engine rounds its operands to this.
  Precision precision = Precision::full;
  Partition partition;
  Path path;

  // These multiply on the calling thread. None of the three sizes is 0.
  /// With a scheduler, it does this thread's part. `next` is what the caller will read afterwards.
  void (*multiply_f32)(const Gemm<float>&, const RowScheduler* scheduler, const Prefetcher& next);
  void (*multiply_f64)(const Gemm<double>&, const RowScheduler* scheduler,
                       const Prefetcher& next) = nullptr;
  /// Packs a small right factor in place, once for many products of at most `rows` rows. It returns
  /// false, with nothing changed, where that does not apply.
  bool (*prepack)(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) = nullptr;
  /// Returns the packing in which the engine reads a weight of this dtype, or null.
  const WeightPacking* (*packing)(DType) = nullptr;
  // A product is cut at multiples of these, which suit the engine's tiles.
  Dim row_unit = 12;
  Dim (*column_unit)() = [] { return Dim{64}; };
  /// An engine with Partition::int8 has these instead.
  const Int8Kernels& (*int8)() = nullptr;

  bool is_in_use() const { return is_enabled() && is_supported(); }
};

/// Returns the table, in order of preference.
std::span<const GemmEngine> gemm_engines();

/// Returns the first engine in use that takes the request.
const GemmEngine& engine_for(const GemmRequest& request);

template <class T>
void multiply(const GemmEngine& engine, const Gemm<T>& gemm, const Prefetcher& next = {},
              const RowScheduler* scheduler = nullptr) {
  if constexpr (std::is_same_v<T, float>) {
    engine.multiply_f32(gemm, scheduler, next);
  } else {
    engine.multiply_f64(gemm, scheduler, next);
  }
}

}  // namespace reel::detail::host
