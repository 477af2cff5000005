#include "cpu/gemm/engines.hpp"

#include <algorithm>
#include <array>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "cpu/gemm/amx_tiles.hpp"
#include "cpu/gemm/cpu_facts.hpp"
#include "cpu/gemm/engine_functions.hpp"
#include "cpu/gemm/int8_formats.hpp"
#include "cpu/settings.hpp"
#include "cpu/simd/widenable.hpp"

namespace reel::detail::host {
namespace {

bool always() { return true; }
bool unless_blas_only() { return !blas_only(); }
bool no_request(const GemmRequest& /*request*/) { return false; }

template <DType Of>
bool suits_microkernel(const GemmRequest& r) {
  return r.dtype == Of && fills_tiles(r.rows, r.columns);
}

/// With a shorter side, to round and pack the long factor takes longer than bf16 saves.
bool wants_bf16(const GemmRequest& r) {
  return r.precision == Precision::bf16 && r.dtype == DType::f32 &&
         (std::min(r.rows, r.columns) > 16 || r.left_dtype == DType::bf16);
}

bool uses_amx() { return !blas_only() && bf16_instructions() == Bf16Instructions::amx; }
bool uses_dot() { return !blas_only() && bf16_instructions() != Bf16Instructions::amx; }

bool uses_native_dot() {
  return uses_dot() && !emulates_bf16() &&
         (bf16_instructions() == Bf16Instructions::dot || bf16_dot_beats_f32(this_cpu()));
}

bool stands_in_for_blas() {
  return !blas_only() && per_process([] { return predates_avx2(openblas_kernel_name()); });
}

/// Completes a bf16 engine's row.
template <const Bf16Kernels& (*Kernels)()>
constexpr GemmEngine bf16_engine(const char* name, const char* description, bool (*is_supported)(),
                                 bool (*is_enabled)(), Dim row_unit) {
  return {.name = name,
          .description = description,
          .is_supported = is_supported,
          .is_enabled = is_enabled,
          .takes = wants_bf16,
          .reads_stored =
              [](const GemmRequest& r) {
                return r.right_dtype == DType::bf16 && r.right_has_unit_stride;
              },
          .precision = Precision::bf16,
          .partition = Partition::work_stealing,
          .path = Path::microkernel,
          .multiply_f32 = [](const Gemm<float>& gemm, const RowScheduler* scheduler,
                             const Prefetcher& next) { Kernels().multiply(gemm, scheduler, next); },
          .prepack = [](const Matrix<float>& right, Dim rows, Dim columns,
                        Dim depth) { return Kernels().prepack(right, rows, columns, depth); },
          .packing = [](DType dtype) { return dtype == DType::bf16 ? Kernels().packing : nullptr; },
          .row_unit = row_unit};
}

bool takes_int8(const GemmRequest& r) { return r.suits_int8; }

/// Few rows would leave the tiles empty, and a scale may not change within their shortest sum.
bool fills_int8_tiles(const GemmRequest& r) {
  return r.suits_int8 && r.rows >= amx_tile_rows / 2 &&
         int8_format(r.right_dtype)->scales_in_run == 1;
}

/// Completes an int8 engine's row. All of them give the same bits.
constexpr GemmEngine int8_engine(const char* name, const char* description, bool (*is_supported)(),
                                 bool (*is_enabled)(), bool (*takes)(const GemmRequest&),
                                 const Int8Kernels& (*kernels)()) {
  return {.name = name,
          .description = description,
          .is_supported = is_supported,
          .is_enabled = is_enabled,
          .takes = takes,
          .reads_stored = takes_int8,
          .partition = Partition::int8,
          .path = Path::int8,
          .multiply_f32 = nullptr,
          .int8 = kernels};
}

bool suits_gemv(const GemmRequest& r) {
  if (!r.is_rows_by_rows || r.dtype != DType::f32 || r.rows > 16) return false;
  // OpenBLAS cannot read a storage dtype, so GEMV takes those even where it leaves OpenBLAS f32.
  return is_widenable(r.right_dtype) ||
         (r.right_dtype == DType::f32 && has_f32_microkernel() && !blas_only());
}

constexpr auto engine_table = std::to_array<GemmEngine>({
    int8_engine(
        "amx-int8-emulated", "quantized weights on emulated tiles, with REEL_GEMM=emulate_amx",
        always, [] { return uses_amx() && emulates_bf16(); }, fills_int8_tiles,
        emulated_amx_int8_kernels),
    int8_engine(
        "amx-int8", "quantized weights in Intel's tile registers, with REEL_GEMM=amx",
        [] { return has_amx() && this_cpu().has_amx_int8; },
        [] { return uses_amx() && !emulates_bf16(); }, fills_int8_tiles, amx_int8_kernels),
    int8_engine("int8-dot", "quantized weights, with the dot products of AVX-512 VNNI or NEON",
                has_int8_dot_products, always, takes_int8, int8_dot_kernels),
    int8_engine("int8", "quantized weights, on any CPU", always, always, takes_int8, int8_kernels),
    bf16_engine<emulated_amx_kernels>(
        "amx-emulated", "MixedPrecision's products on emulated tiles, with REEL_GEMM=emulate_amx",
        always, [] { return uses_amx() && emulates_bf16(); }, Dim{2} * amx_tile_rows),
    bf16_engine<amx_kernels>(
        "amx", "MixedPrecision's products in Intel's tile registers, with REEL_GEMM=amx", has_amx,
        [] { return uses_amx() && !emulates_bf16(); }, Dim{2} * amx_tile_rows),
    bf16_engine<emulated_dot_kernels>(
        "bf16-emulated",
        "MixedPrecision's products on f32 instructions, with REEL_GEMM=emulate_bf16", always,
        [] { return uses_dot() && emulates_bf16(); }, 12),
    bf16_engine<dot_kernels>(
        "bf16-dot", "MixedPrecision's products, with the dot products of AVX-512 BF16 or NEON",
        has_bf16_dot_products, uses_native_dot, 12),
    {.name = "gemv",
     .description = "linear layers on up to 16 rows, as in decoding",
     .is_supported = always,
     .is_enabled = always,
     .takes = suits_gemv,
     .reads_stored = [](const GemmRequest& r) { return is_widenable(r.right_dtype); },
     .partition = Partition::column_strips,
     .path = Path::gemv,
     .multiply_f32 = gemv},
    {.name = "thin",
     .description = "a large matrix times a few vectors, on either side, in f32 and f64",
     .is_supported = has_f32_microkernel,
     .is_enabled = unless_blas_only,
     .takes = [](const GemmRequest& r) { return r.is_thin; },
     .reads_stored = no_request,
     .partition = Partition::thin,
     .path = Path::gemv,
     .multiply_f32 = gemv,
     .multiply_f64 = f64_gemv},
    {.name = "f32-microkernel",
     .description = "f32 products of at least 4 rows and 8 columns",
     .is_supported = has_f32_microkernel,
     .is_enabled = unless_blas_only,
     .takes = suits_microkernel<DType::f32>,
     .reads_stored =
         [](const GemmRequest& r) {
           return is_widenable(r.right_dtype) && r.right_has_unit_stride;
         },
     .partition = Partition::work_stealing,
     .path = Path::microkernel,
     .multiply_f32 = f32_gemm,
     .packing = [](DType /*dtype*/) { return f32_packing(); },
     .column_unit = f32_tile_columns},
    {.name = "f64-microkernel",
     .description = "f64 products, where OpenBLAS has chosen kernels from before AVX2",
     .is_supported = has_f64_microkernel,
     .is_enabled = stands_in_for_blas,
     .takes = suits_microkernel<DType::f64>,
     .reads_stored = no_request,
     .partition = Partition::work_stealing,
     .path = Path::microkernel,
     .multiply_f32 = nullptr,
     .multiply_f64 = f64_gemm},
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
