#include "models/context_dropout.hpp"

#include <algorithm>

#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"

namespace reel::nn::detail {

ContextDropout::ContextDropout(const Tensor& context, const Tensor& mask, double p)
    : visible_(mask.defined() ? mask
                              : ones(context.shape().first(2), {DType::boolean, context.device()})),
      kept_share_(1 - p),
      most_(context.size(1)) {}

Tensor ContextDropout::next(Key key) {
  if (visible_.numel() == 0) return visible_;
  // Zeta's rule: the floor of the share of all places is kept, and of those at most the ceiling of
  // the share of the real ones.
  // A share that is a whole number of tokens but for rounding counts as that number.
  constexpr double slack = 1e-9;
  const Device device = visible_.device();
  most_ = std::max<Dim>(1, static_cast<Dim>(kept_share_ * static_cast<double>(most_) + slack));
  const Tensor lots = where(visible_, uniform(key, visible_.shape(), {DType::f64, device}), -1);
  const Tensor winners = topk(lots, most_).indices;
  const Tensor quota = cast(sum(visible_, -1, {.keep_dims = true}), DType::f64) * kept_share_;
  const Tensor stays = cast(arange(0, most_, device), DType::f64) < quota * (1 - slack);
  const Tensor none = zeros(visible_.shape(), {DType::i64, device});
  visible_ = scatter_add(none, 1, winners, cast(stays, DType::i64)) > 0;
  return visible_;
}

}  // namespace reel::nn::detail
