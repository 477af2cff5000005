#pragma once

#include "reel/nn/module.hpp"
#include "reel/ops/convolution.hpp"

// `kernel` has one size for each spatial axis: {3} is 1-D, {3, 3} is 2-D and {3, 3, 3} is 3-D.
// Weight and bias start uniform within 1 / sqrt(in / groups * the kernel's size).
namespace reel::nn {

/// The fields of reel::ConvOptions, and whether there is a bias.
struct ConvLayerOptions {
  PerAxis stride = 1;
  Padding padding{};
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  Dim groups = 1;
  PaddingMode padding_mode = PaddingMode::zeros;
  bool bias = true;
};

/// reel::conv, from [batch, in, size...] to [batch, out, size...].
class Conv final : public Module {
 public:
  Conv(const Scope& scope, Dim in, Dim out, const Shape& kernel,
       const ConvLayerOptions& options = {}, Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }
  const Tensor& bias() const& { return bias_; }
  Tensor bias() const&& { return bias(); }

 private:
  ConvOptions options_;
  Tensor weight_;
  Tensor bias_;
};

/// reel::conv_transpose, from [batch, in, size...] to [batch, out, size...].
class ConvTranspose final : public Module {
 public:
  ConvTranspose(const Scope& scope, Dim in, Dim out, const Shape& kernel,
                const ConvLayerOptions& options = {}, Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }
  const Tensor& bias() const& { return bias_; }
  Tensor bias() const&& { return bias(); }

 private:
  ConvOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel::nn
