#include "models/xpos.hpp"

#include <algorithm>

#include "layers/checks.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

Tensor xpos_factors(const Tensor& positions, Dim dims, double scale_base, DType dtype) {
  const Tensor places = cast(positions, DType::f64);
  if (places.numel() > 0) {
    // The first pair fades by 3.5 in each scale_base, and 3.5^55 is about 1e30.
    const double limit = (dtype == DType::f64 ? 500 : 55) * scale_base;
    const double span =
        std::max(max(places).item<double>(), 0.0) - std::min(min(places).item<double>(), 0.0);
    require(span < limit, "with xpos_scale_base {}, positions in {} must span less than {}, not {}",
            scale_base, dtype, limit, span);
  }
  const Tensor pairs = cast(arange(0, dims / 2, positions.device()), DType::f64);
  const Tensor rates = log((pairs * (2 / static_cast<double>(dims)) + 0.4) / 1.4) / scale_base;
  return cast(exp(unsqueeze(places, -1) * rates), dtype);
}

}  // namespace reel::nn::detail
