#include "reel/nn/pooling.hpp"

#include <utility>

#include "layers/checks.hpp"

namespace reel::nn {
namespace {

void check_extent(const char* name, const Shape& sizes) {
  for (const Dim size : sizes) detail::require_positive({{name, size}});
}

}  // namespace

Resampler::Resampler(const Scope& scope, const char* kind, std::function<Tensor(const Tensor&)> op)
    : Module(scope, kind), op_(std::move(op)) {}

Tensor Resampler::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  detail::require(op_ != nullptr, "the module has been moved from");
  return op_(x);
}

MaxPool::MaxPool(const Scope& scope, const Shape& kernel, const MaxPoolOptions& options,
                 Where where)
    : Resampler(scope, "MaxPool",
                [=](const Tensor& x) { return reel::max_pool(x, kernel, options); }) {
  const Frame frame = enter(where);
  check_extent("kernel", kernel);
}

AvgPool::AvgPool(const Scope& scope, const Shape& kernel, const AvgPoolOptions& options,
                 Where where)
    : Resampler(scope, "AvgPool",
                [=](const Tensor& x) { return reel::avg_pool(x, kernel, options); }) {
  const Frame frame = enter(where);
  check_extent("kernel", kernel);
}

AdaptiveMaxPool::AdaptiveMaxPool(const Scope& scope, const Shape& size, Where where)
    : Resampler(scope, "AdaptiveMaxPool",
                [=](const Tensor& x) { return reel::adaptive_max_pool(x, size); }) {
  const Frame frame = enter(where);
  check_extent("size", size);
}

AdaptiveAvgPool::AdaptiveAvgPool(const Scope& scope, const Shape& size, Where where)
    : Resampler(scope, "AdaptiveAvgPool",
                [=](const Tensor& x) { return reel::adaptive_avg_pool(x, size); }) {
  const Frame frame = enter(where);
  check_extent("size", size);
}

Upsample::Upsample(const Scope& scope, double factor, const InterpolateOptions& options,
                   Where where)
    : Resampler(scope, "Upsample",
                [=](const Tensor& x) { return reel::upsample(x, factor, options); }) {
  const Frame frame = enter(where);
  detail::require(std::isfinite(factor) && factor > 0, "factor must be positive, not {}", factor);
}

}  // namespace reel::nn
