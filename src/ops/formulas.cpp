#include "ops/formulas.hpp"

#include <algorithm>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"

namespace reel::detail {
namespace {

/// Every number from 2^52 on is whole already.
Tensor towards_zero(const Tensor& x) {
  return where((x > -0x1p52) & (x < 0x1p52), cast(cast(x, DType::i64), x.dtype()), x);
}

Tensor rounded_down(const Tensor& x) {
  const Tensor whole = towards_zero(x);
  return where(whole > x, whole - 1, whole);
}

Tensor rounded_to_even(const Tensor& x) {
  const Tensor below = rounded_down(x);
  const Tensor rest = x - below;
  const Tensor is_odd = rounded_down(below / 2) * 2 != below;
  return where((rest > 0.5) | ((rest == 0.5) & is_odd), below + 1, below);
}

Tensor within_bound(const Tensor& x, const Tensor& bound) {
  return where(x > bound, bound, where(x < -bound, -bound, x));
}

Tensor composed_formula(Formula f, const std::vector<Tensor>& in) {
  switch (f) {
    case Formula::floor: return rounded_down(in[0]);
    case Formula::ceil: return -rounded_down(-in[0]);
    case Formula::round: return rounded_to_even(in[0]);
    case Formula::trunc: return towards_zero(in[0]);
    case Formula::lerp: return in[0] * (1 - in[2]) + in[1] * in[2];
    case Formula::huber: {
      const Tensor difference = in[0] - in[1];
      const Tensor slope = within_bound(difference, in[2]);
      return slope * (difference - slope / 2);
    }
    case Formula::huber_slope: return within_bound(in[0] - in[1], in[2]) * in[3];
    case Formula::affine: return (in[0] - in[1]) * in[2] + in[3];
    case Formula::affine_sum: return (in[0] - in[1]) * in[2] + in[3] + in[4] * in[5];
  }
  refuse("unknown formula {}", static_cast<int>(f));
}

}  // namespace

Tensor formula(Formula f, const std::vector<Tensor>& inputs) {
  Shape shape;
  for (const Tensor& x : inputs) shape = broadcast_shapes(shape, x.shape());
  FusedKernels* kernels = fused(inputs.front());
  if (kernels != nullptr && std::none_of(inputs.begin(), inputs.end(), is_tracked)) {
    std::vector<View> views;
    views.reserve(inputs.size());
    for (const Tensor& x : inputs) views.push_back(view(x, shape));
    Tensor y = allocate(shape, inputs.front().options());
    if (kernels->formula(f, views, view(y))) return y;
  }
  return composed_formula(f, inputs);
}

}  // namespace reel::detail
