#pragma once

#include "cpu/gemm/int8_product.hpp"
#include "cpu/gemm/matrix.hpp"
#include "cpu/gemm/row_scheduler.hpp"

// The table of engines points to these. GemmEngine gives their contracts.
namespace reel::detail::host {

/// These are a bf16 engine's functions, for the vector target that is running.
struct Bf16Kernels {
  void (*multiply)(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next);
  bool (*prepack)(const Matrix<float>& right, Dim rows, Dim columns, Dim depth);
  const WeightPacking* packing;
};

// engine_amx.cpp
bool has_amx();
const Bf16Kernels& amx_kernels();
const Bf16Kernels& emulated_amx_kernels();

// engine_amx_int8.cpp
const Int8Kernels& amx_int8_kernels();
const Int8Kernels& emulated_amx_int8_kernels();

// engine_int8.cpp
bool has_int8_dot_products();
const Int8Kernels& int8_dot_kernels();
const Int8Kernels& int8_kernels();

// engine_bf16.cpp
bool has_bf16_dot_products();
const Bf16Kernels& dot_kernels();
const Bf16Kernels& emulated_dot_kernels();

// engine_gemv.cpp
/// The right factor has a stride of 1. If that is along the depth, the left one's must be too.
/// An element's bits depend on its row and column alone, in whichever dtype the weight is stored.
void gemv(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next);
void f64_gemv(const Gemm<double>& gemm, const RowScheduler* scheduler, const Prefetcher& next);

// engine_f64.cpp
bool has_f64_microkernel();
void f64_gemm(const Gemm<double>& gemm, const RowScheduler* scheduler, const Prefetcher& next);

// engine_f32.cpp
/// Says whether the vectors are wide enough for the microkernel to beat OpenBLAS.
bool has_f32_microkernel();
void f32_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next);
const WeightPacking* f32_packing();
Dim f32_tile_columns();

// engine_openblas.cpp
void openblas_sgemm(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next);
void openblas_dgemm(const Gemm<double>& gemm, const RowScheduler* scheduler,
                    const Prefetcher& next);
const char* openblas_kernel_name();

}  // namespace reel::detail::host
