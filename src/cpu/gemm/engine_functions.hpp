#pragma once

#include "cpu/gemm/matrix.hpp"
#include "cpu/gemm/row_scheduler.hpp"

// The table of engines points to these. GemmEngine gives their contracts.
namespace reel::detail::host {

// engine_bf16.cpp
bool has_bf16_dot_products();
void bf16_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next);
bool bf16_prepack(const Matrix<float>& right, Dim rows, Dim columns, Dim depth);
void emulated_bf16_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler,
                        const Prefetcher& next);
bool emulated_bf16_prepack(const Matrix<float>& right, Dim rows, Dim columns, Dim depth);

// engine_gemv.cpp
/// An element's bits depend on its two rows alone, in whichever dtype the weight is stored.
void gemv(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next);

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
