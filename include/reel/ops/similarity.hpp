#pragma once

#include "reel/ops/losses.hpp"

// Directions of vectors, and the losses that train embeddings.
namespace reel {

/// x / max(|x|, 1e-12), where |x| is the Euclidean length along an axis.
Tensor normalize(const Tensor& x, Dim axis = -1, Where where = {});

/// The cosine of the angle between a and b along an axis, which is removed. The other axes
/// broadcast. A vector of zeros gives 0.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, Dim axis = -1, Where where = {});

/// (cosine_similarity(a, b) - targets)^2, for a and b [..., dim] and targets [...].
Tensor cosine_loss(const Tensor& a, const Tensor& b, const Tensor& targets,
                   LossOptions options = {}, Where where = {});

struct ContrastiveOptions {
  Reduction reduction = Reduction::mean;
  /// What the cosines are multiplied by: one over the temperature.
  double scale = 20;
  /// bool [n, m]: false where a candidate is no negative for an anchor, as a copy of its own is
  /// not. An anchor's own candidate is always allowed.
  Tensor mask{};
};

/// InfoNCE with in-batch negatives, which sentence-transformers calls MultipleNegativesRankingLoss:
/// the cross-entropy of anchor i's choosing candidate i by cosine, for anchors [n, dim] and
/// candidates [m, dim]. Candidates past the n-th are further negatives. Throws if m < n.
Tensor contrastive_loss(const Tensor& anchors, const Tensor& candidates,
                        const ContrastiveOptions& options = {}, Where where = {});

}  // namespace reel
