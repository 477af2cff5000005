#pragma once

#include <functional>

#include "reel/nn/module.hpp"
#include "reel/ops/pooling.hpp"
#include "reel/ops/resampling.hpp"

// Each of these is the op of its name with the arguments fixed, and has no parameters.
namespace reel::nn {

/// A module that changes the spatial size of x [batch, channels, size...].
class Resampler : public Module {
 public:
  Tensor operator()(const Tensor& x, Where where = {}) const;

 protected:
  Resampler(const Scope& scope, const char* kind, std::function<Tensor(const Tensor&)> op);
  Resampler(Resampler&&) = default;
  Resampler& operator=(Resampler&&) = default;
  ~Resampler() = default;

 private:
  std::function<Tensor(const Tensor&)> op_;
};

class MaxPool final : public Resampler {
 public:
  MaxPool(const Scope& scope, const Shape& kernel, const MaxPoolOptions& options = {},
          Where where = {});
};

class AvgPool final : public Resampler {
 public:
  AvgPool(const Scope& scope, const Shape& kernel, const AvgPoolOptions& options = {},
          Where where = {});
};

class AdaptiveMaxPool final : public Resampler {
 public:
  AdaptiveMaxPool(const Scope& scope, const Shape& size, Where where = {});
};

class AdaptiveAvgPool final : public Resampler {
 public:
  AdaptiveAvgPool(const Scope& scope, const Shape& size, Where where = {});
};

class Upsample final : public Resampler {
 public:
  Upsample(const Scope& scope, double factor, const InterpolateOptions& options = {},
           Where where = {});
};

}  // namespace reel::nn
