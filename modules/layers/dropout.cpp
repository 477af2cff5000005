#include "reel/nn/dropout.hpp"

#include "layers/checks.hpp"
#include "reel/ops/random.hpp"

namespace reel::nn {

Dropout::Dropout(const Scope& scope, double p, Where where) : Module(scope, "Dropout"), p_(p) {
  const Frame frame = enter(where);
  detail::require_probability("p", p);
}

Tensor Dropout::operator()(const Tensor& x, const Pass& pass, Where where) const {
  if (p_ == 0 || !pass.is_training()) return x;
  const Frame frame = enter(where);
  return reel::dropout(pass.draw(scope()), x, p_);
}

}  // namespace reel::nn
