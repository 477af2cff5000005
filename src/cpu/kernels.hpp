#pragma once

#include <cstdint>
#include <span>

#include "core/backend.hpp"
#include "core/fused_kernels.hpp"

// These are the CPU's kernels, by the file that has them. Backend and FusedKernels give their
// contracts.
namespace reel::detail::host {

// kernels/scalar_elementwise.cpp
void fill(Scalar value, const View& out);
void compare(Compare op, const View& a, const View& b, const View& out);
void select(const View& condition, const View& a, const View& b, const View& out);
void integer_unary(Unary op, const View& x, const View& out);
void integer_binary(Binary op, const View& a, const View& b, const View& out);

// kernels/vector_elementwise.cpp
void floating_unary(Unary op, const View& x, double parameter, const View& out);
void floating_binary(Binary op, const View& a, const View& b, const View& out);
void activation(Nonlinearity f, const View& x, const View& gradient, const View& out);

// kernels/random.cpp
void random(Key key, const Distribution& distribution, const View& out);
void dropout(const View& x, double p, Key key, const View& out);
/// Writes words `first` to `first + count - 1` of the key's stream.
void random_words(Key key, Dim first, Dim count, std::uint32_t* out);

// kernels/reduce.cpp
void reduce(Reduce op, const View& x, const View& out);
void sum_squares(std::span<const View> parts, const View& out);

// kernels/scans.cpp
void cumsum(const View& x, const View& out);
void top_k(const View& x, const View& out);

// kernels/sort.cpp
/// `top_k` by a radix sort of each whole line.
void top_k_by_sorting(const View& x, const View& out);

// kernels/top_k_filter.cpp
/// Writes the places, in order, of a set of elements that holds the k largest and every NaN, and
/// returns its size. `places` is as long as the line.
Dim top_k_candidates(const float* line, Dim length, Dim k, Dim* places);
Dim top_k_candidates(const double* line, Dim length, Dim k, Dim* places);

// kernels/indexing.cpp
std::optional<Dim> first_outside(const View& indices, Dim limit, std::optional<Dim> ignored);
void gather(const View& x, Dim axis, const View& indices, const View& out);
void scatter_add(const View& source, Dim axis, const View& indices, const View& out);

// kernels/im2col.cpp
void im2col(const View& images, const Window& window, const View& columns);
void col2im(const View& columns, const Window& window, const View& images);

// kernels/depthwise_plan.cpp and depthwise.cpp
bool suits_depthwise(const Window& window);
void depthwise(const DepthwiseCall& call, const Window& window, bool backward);

// gemm/matmul.cpp
void matmul(const View& a, const View& b, const View& out, bool accumulate, Precision precision);
void linear(const LinearCall& call);
const Packing* packing_for(const LinearCall& call);
bool look_up(const View& weight, const View& ids, const View& out);

// gemm/epilogue.cpp
void gate(const GateCall& call);

// attention/
void flash_attention(const AttentionCall& call);
void flash_attention_backward(const AttentionCall& call, const AttentionGradients& gradients);
bool suits_decode_attention(const AttentionCall& call);
void decode_attention(const AttentionCall& call);
bool suits_paged_attention(const PagedAttentionCall& call);
void paged_attention(const PagedAttentionCall& call);
void write_pages(const View& x, const View& slots, const View& pages);

// kernels/block_copy.cpp
/// This is `copy` where a side is quantized.
void copy_blocks(const View& x, const View& out);

// Each of these has a file of its own in kernels/.
void copy(const View& x, const View& out);
void rotary(const View& x, const View& cos, const View& sin, bool interleaved, const View& out);
void formula(Formula f, std::span<const View> inputs, const View& out);
void moments(const View& x, const View& centre, const View& factor, const View& out);
void sparse_product(const View& x, std::span<const View, 3> matrix, const View& out);
/// A plane has fewer than 2^31 elements.
void window_maxima(const View& x, std::span<const View, 3> taps, const View& out);
void norm(const NormCall& call, const View& out);
void norm_backward(const NormCall& call, const View& gradient, const NormGradients& results);
void cross_entropy(const CrossEntropyCall& call, const View& losses);
void cross_entropy_backward(const CrossEntropyCall& call, const View& gradient,
                            const View& dlogits);
/// The logits are f32.
void draw_tokens(const View& logits, std::span<const TokenDraw> draws, const View& out);
void adam(std::span<const AdamCall> calls);
void descend(const DescentCall& call);

}  // namespace reel::detail::host
