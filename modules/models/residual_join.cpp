#include "models/residual_join.hpp"

#include <cmath>

#include "layers/checks.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

bool ResidualJoin::is_needed(const ResidualOptions& o) {
  return o.scale != 1 || o.learned_scale || o.gated || o.deepnorm || o.layer_scale;
}

ResidualJoin::ResidualJoin(const Scope& scope, const StackOptions& options)
    : Module(scope, "Residual"), constant_(options.residual.scale) {
  const ResidualOptions& o = options.residual;
  if (o.deepnorm) constant_ = std::pow(2 * static_cast<double>(options.depth), 0.25);
  if (o.learned_scale) scale_ = scope.parameter("scale", {options.dim}, init::constant(1));
  if (o.layer_scale) {
    layer_scale_ = scope.parameter("layer_scale", {options.dim}, init::constant(*o.layer_scale));
  }
  if (o.gated) {
    from_branch_.emplace(scope["branch"], options.dim, product(3, options.dim));
    from_stream_.emplace(scope["stream"], options.dim, product(3, options.dim));
  }
}

Tensor ResidualJoin::operator()(Tensor y, Tensor x, const Pass& pass) const {
  const Frame frame = enter({});
  if (layer_scale_.defined()) y = y * cast(layer_scale_, y.dtype());
  if (scale_.defined()) x = x * cast(scale_, x.dtype());
  if (!from_branch_) return y + (constant_ != 1 ? x * constant_ : x);

  const std::vector<Dim> thirds(3, x.size(-1));
  const std::vector<Tensor> of_y = split((*from_branch_)(y, pass), -1, thirds);
  const std::vector<Tensor> of_x = split((*from_stream_)(x, pass), -1, thirds);
  const Tensor reset = sigmoid(of_y[0] + of_x[0]);
  const Tensor update = sigmoid(of_y[1] + of_x[1]);
  const Tensor candidate = tanh(of_y[2] + reset * of_x[2]);
  return candidate + update * (x - candidate);
}

}  // namespace reel::nn::detail
