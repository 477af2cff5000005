#pragma once

#include "core/fused_kernels.hpp"

// The paths that general kernels hand over to for the shapes of decoding, by the file that has
// them.
namespace reel::detail::host {

// few_rows.cpp
bool has_few_rows(const View& x, const View& weight, Precision precision);
/// An element's bits depend on its two rows alone, whether the weight's is f32 or bf16.
void few_rows_linear(const View& x, const View& weight, const View& bias, const View& out);

// few_queries.cpp
bool has_few_queries(const AttentionCall& call);
void few_queries_attention(const AttentionCall& call);

// contenders.cpp
/// Writes the places, in order, of a set of elements that holds the k largest and every NaN, and
/// returns its size. `places` has room for the whole line.
Dim contenders(const float* line, Dim length, Dim k, Dim* places);
Dim contenders(const double* line, Dim length, Dim k, Dim* places);

}  // namespace reel::detail::host
