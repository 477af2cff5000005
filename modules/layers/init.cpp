#include "reel/nn/init.hpp"

#include <cmath>

#include "layers/checks.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/random.hpp"

// Arguments are checked when an initializer runs, where the frames know the caller's line.
namespace reel::nn::init {

using namespace detail;

Initializer constant(double value) {
  return [value](Key /*key*/, const Shape& shape, const TensorOptions& options) {
    return full(shape, value, options);
  };
}

Initializer uniform(double bound) {
  return [bound](Key key, const Shape& shape, const TensorOptions& options) {
    require_at_least_zero("an initializer's bound", bound);
    return (reel::uniform(key, shape, options) - 0.5) * (2 * bound);
  };
}

Initializer normal(double deviation) {
  return [deviation](Key key, const Shape& shape, const TensorOptions& options) {
    require_at_least_zero("an initializer's deviation", deviation);
    return reel::normal(key, shape, options) * deviation;
  };
}

Initializer glorot_uniform(double gain) {
  return [gain](Key key, const Shape& shape, const TensorOptions& options) {
    require_at_least_zero("an initializer's gain", gain);
    require(shape.size() >= 2, "glorot_uniform is for weights [out, in, kernel...], not {}", shape);
    const auto fans = static_cast<double>(product(shape[0] + shape[1], shape.from(2).numel()));
    return uniform(fans > 0 ? gain * std::sqrt(6 / fans) : 0)(key, shape, options);
  };
}

Initializer values(const Tensor& source) {
  return [source](Key /*key*/, const Shape& /*shape*/, const TensorOptions& /*options*/) {
    return source;
  };
}

}  // namespace reel::nn::init
