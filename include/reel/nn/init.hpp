#pragma once

#include <functional>

#include "reel/key.hpp"
#include "reel/tensor.hpp"

namespace reel::nn {

/// Makes a parameter's first values. The key comes from the root's seed and the parameter's path.
using Initializer =
    std::function<Tensor(Key key, const Shape& shape, const TensorOptions& options)>;

namespace init {

Initializer constant(double value);
/// Uniform in [-bound, bound).
Initializer uniform(double bound);
/// Normal, with mean 0.
Initializer normal(double deviation);
/// Uniform within gain * sqrt(6 / (fan_in + fan_out)), for a weight [out, in, kernel...].
Initializer glorot_uniform(double gain = 1);
/// A copy of ready values, which must have the parameter's shape.
Initializer values(const Tensor& source);

}  // namespace init
}  // namespace reel::nn
