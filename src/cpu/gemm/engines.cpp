#include "cpu/gemm/engines.hpp"

#include <array>

#include "core/require.hpp"
#include "cpu/gemm/engine_functions.hpp"
#include "cpu/settings.hpp"
#include "cpu/simd/widenable.hpp"

namespace reel::detail::host {
namespace {

bool always() { return true; }
bool unless_blas_only() { return !blas_only(); }
bool no_request(const GemmRequest& /*request*/) { return false; }

/// A smaller product would leave most of a microkernel's tile empty.
bool fills_tiles(const GemmRequest& r) {
  return r.dtype == DType::f32 && r.rows >= 4 && r.columns >= 8;
}

bool wants_bf16(const GemmRequest& r) { return r.precision == Precision::bf16 && fills_tiles(r); }

bool suits_gemv(const GemmRequest& r) {
  if (!r.is_rows_by_rows || r.dtype != DType::f32 || r.rows > 16) return false;
  // OpenBLAS cannot read a storage dtype, so GEMV takes those even where it leaves OpenBLAS f32.
  return is_widenable(r.right_dtype) ||
         (r.right_dtype == DType::f32 && has_f32_microkernel() && !blas_only());
}

constexpr auto engine_table = std::to_array<GemmEngine>({
    {.name = "bf16-emulated",
     .description = "MixedPrecision's products on f32 instructions, with REEL_GEMM=emulate_bf16",
     .is_supported = always,
     .is_enabled = [] { return !blas_only() && emulates_bf16(); },
     .takes = wants_bf16,
     .reads_stored = no_request,
     .precision = Precision::bf16,
     .partition = Partition::work_stealing,
     .path = Path::microkernel,
     .multiply_f32 = emulated_bf16_gemm,
     .prepack = emulated_bf16_prepack},
    {.name = "bf16-dot",
     .description = "MixedPrecision's products, with the dot products of AVX-512 BF16",
     .is_supported = has_bf16_dot_products,
     .is_enabled = [] { return !blas_only() && !emulates_bf16(); },
     .takes = wants_bf16,
     .reads_stored = no_request,
     .precision = Precision::bf16,
     .partition = Partition::work_stealing,
     .path = Path::microkernel,
     .multiply_f32 = bf16_gemm,
     .prepack = bf16_prepack},
    {.name = "gemv",
     .description = "linear layers on up to 16 rows, as in decoding",
     .is_supported = always,
     .is_enabled = always,
     .takes = suits_gemv,
     .reads_stored = [](const GemmRequest& r) { return is_widenable(r.right_dtype); },
     .partition = Partition::column_strips,
     .path = Path::gemv,
     .multiply_f32 = gemv},
    {.name = "f32-microkernel",
     .description = "f32 products of at least 4 rows and 8 columns",
     .is_supported = has_f32_microkernel,
     .is_enabled = unless_blas_only,
     .takes = fills_tiles,
     .reads_stored =
         [](const GemmRequest& r) {
           return is_widenable(r.right_dtype) && r.right_has_unit_stride;
         },
     .partition = Partition::work_stealing,
     .path = Path::microkernel,
     .multiply_f32 = f32_gemm,
     .packing = f32_packing,
     .column_unit = f32_tile_columns},
    {.name = "openblas",
     .description = "all other products, in f32 and f64",
     .is_supported = always,
     .is_enabled = always,
     .takes = [](const GemmRequest& r) { return r.dtype == DType::f32 || r.dtype == DType::f64; },
     .reads_stored = no_request,
     .partition = Partition::fixed_tiles,
     .path = Path::openblas,
     .multiply_f32 = openblas_sgemm,
     .multiply_f64 = openblas_dgemm},
});

}  // namespace

std::span<const GemmEngine> gemm_engines() { return engine_table; }

const GemmEngine& engine_for(const GemmRequest& request) {
  // Unrolled, the rows' functions are inlined, which small products notice.
#pragma GCC unroll 16
  for (const GemmEngine& engine : engine_table) {
    if (engine.takes(request) && engine.is_in_use()) return engine;
  }
  refuse("no matrix engine multiplies {}", request.dtype);
}

}  // namespace reel::detail::host
