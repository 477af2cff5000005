#include "reel/nn/pooling.hpp"

#include <utility>

#include "layers/checks.hpp"

namespace reel::nn {

Resampler::Resampler(const Scope& scope, const char* kind, std::function<Tensor(const Tensor&)> op)
    : Module(scope, kind), op_(std::move(op)) {}

Tensor Resampler::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  detail::require(op_ != nullptr, "the module has been moved from");
  return op_(x);
}

MaxPool::MaxPool(const Scope& scope, const Shape& kernel, const MaxPoolOptions& options)
    : Resampler(scope, "MaxPool",
                [=](const Tensor& x) { return reel::max_pool(x, kernel, options); }) {}

AvgPool::AvgPool(const Scope& scope, const Shape& kernel, const AvgPoolOptions& options)
    : Resampler(scope, "AvgPool",
                [=](const Tensor& x) { return reel::avg_pool(x, kernel, options); }) {}

AdaptiveMaxPool::AdaptiveMaxPool(const Scope& scope, const Shape& size)
    : Resampler(scope, "AdaptiveMaxPool",
                [=](const Tensor& x) { return reel::adaptive_max_pool(x, size); }) {}

AdaptiveAvgPool::AdaptiveAvgPool(const Scope& scope, const Shape& size)
    : Resampler(scope, "AdaptiveAvgPool",
                [=](const Tensor& x) { return reel::adaptive_avg_pool(x, size); }) {}

Upsample::Upsample(const Scope& scope, double factor, const InterpolateOptions& options)
    : Resampler(scope, "Upsample",
                [=](const Tensor& x) { return reel::upsample(x, factor, options); }) {}

}  // namespace reel::nn
