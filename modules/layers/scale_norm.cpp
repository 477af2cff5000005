#include "reel/nn/scale_norm.hpp"

#include "layers/checks.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"

namespace reel::nn {

using namespace detail;

ScaleNorm::ScaleNorm(const Scope& scope, Dim dim, const ScaleNormOptions& options, Where where)
    : Module(scope, "ScaleNorm"), dim_(dim), eps_(options.eps) {
  const Frame frame = enter(where);
  require_positive({{"dim", dim}});
  require_at_least_zero("eps", eps_);
  weight_ = scope.parameter("weight", {1}, init::constant(std::sqrt(static_cast<double>(dim))));
}

Tensor ScaleNorm::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  require(x.rank() > 0 && x.size(-1) == dim_, "input {} must end in {}", x.shape(), dim_);
  // The floor goes under the root, whose derivative at 0 is infinite.
  const Tensor length = sqrt(maximum(sum(square(x), -1, {.keep_dims = true}), eps_ * eps_));
  return x * (cast(weight_, scope().options().dtype) / length);
}

}  // namespace reel::nn
