#include "reel/ops/similarity.hpp"

#include <cmath>
#include <limits>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

Tensor normalize(const Tensor& x, Dim axis, Where where) {
  const Frame frame("normalize", where);
  require_floating(x);
  return x / maximum(vector_norm(x, axis, {.keep_dims = true}), 1e-12);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, Dim axis, Where where) {
  const Frame frame("cosine_similarity", where);
  require((axis < 0 || a.rank() == b.rank()) && a.size(axis) == b.size(axis),
          "{} and {} must agree in axis {}", a.shape(), b.shape(), axis);
  return sum(normalize(a, axis) * normalize(b, axis), axis);
}

Tensor cosine_loss(const Tensor& a, const Tensor& b, const Tensor& targets, LossOptions options,
                   Where where) {
  const Frame frame("cosine_loss", where);
  require(a.shape() == b.shape(), "the two sides {} and {} must have one shape", a.shape(),
          b.shape());
  return mse_loss(cosine_similarity(a, b), targets, options);
}

Tensor contrastive_loss(const Tensor& anchors, const Tensor& candidates,
                        const ContrastiveOptions& options, Where where) {
  const Frame frame("contrastive_loss", where);
  require(anchors.rank() == 2 && candidates.rank() == 2 && anchors.size(1) == candidates.size(1) &&
              anchors.size(0) <= candidates.size(0),
          "anchors {} and candidates {} must be [n, dim] and [m, dim], with m at least n",
          anchors.shape(), candidates.shape());
  require(std::isfinite(options.scale) && options.scale > 0, "scale must be positive, not {}",
          options.scale);
  Tensor logits = linear(normalize(anchors) * options.scale, normalize(candidates));
  const Tensor own = arange(0, anchors.size(0), anchors.device());
  if (options.mask.defined()) {
    require(options.mask.dtype() == DType::boolean && options.mask.shape() == logits.shape(),
            "the mask must be bool {}, not {} {}", logits.shape(), options.mask.dtype(),
            options.mask.shape());
    const Tensor is_own = unsqueeze(own, 1) == arange(0, candidates.size(0), anchors.device());
    logits = reel::where(options.mask | is_own, logits, -std::numeric_limits<double>::infinity());
  }
  return cross_entropy(logits, own, {options.reduction});
}

}  // namespace reel
