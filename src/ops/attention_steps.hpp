#pragma once

#include "reel/ops/attention.hpp"

// The checks that `attention` shares with the steps that define it.
namespace reel::detail {

/// [..., heads, n, m]. Throws unless q, k and the bias fit together.
Shape checked_scores_shape(const Tensor& q, const Tensor& k, const AttentionOptions& options);

/// Throws unless the mask, the window and the dropout fit scores of this shape.
void check_weighting(const Shape& scores, const Tensor& model, const AttentionOptions& options);

/// [..., heads, n, e]. Throws unless v fits weights of this shape.
Shape checked_output_shape(const Shape& weights, const Tensor& model, const Tensor& v);

double scale_of(const Tensor& q, const AttentionOptions& options);

}  // namespace reel::detail
