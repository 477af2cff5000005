#include "reel/nn/convolution.hpp"

#include <algorithm>

#include "layers/checks.hpp"
#include "layers/fan_in.hpp"
#include "reel/ops/copy.hpp"

namespace reel::nn {

using namespace detail;

namespace {

void check_per_axis(const char* name, const PerAxis& values, Dim least, const Shape& kernel) {
  require(values.size() == 1 || values.size() == kernel.size(),
          "{} {} must have one value, or one for each axis of kernel {}", name, values, kernel);
  require(*std::min_element(values.begin(), values.end()) >= least, "{} {} must be at least {}",
          name, values, least);
}

ConvOptions checked(Dim in, Dim out, const Shape& kernel, const ConvLayerOptions& o) {
  require_positive({{"in", in}, {"out", out}, {"groups", o.groups}});
  require(in % o.groups == 0 && out % o.groups == 0,
          "{} groups must divide both {} input and {} output channels", o.groups, in, out);
  require(!kernel.empty() && kernel.size() <= 3, "kernel {} must have 1, 2 or 3 sizes", kernel);
  check_per_axis("kernel", kernel, 1, kernel);
  check_per_axis("stride", o.stride, 1, kernel);
  check_per_axis("dilation", o.dilation, 1, kernel);
  check_per_axis("output_padding", o.output_padding, 0, kernel);
  return {o.stride, o.padding, o.output_padding, o.dilation, o.groups, o.padding_mode};
}

/// A kernel is small beside the activations, so a narrow one is widened for each call.
Tensor widened(const Tensor& parameter) {
  return parameter.defined() && is_storage_only(parameter.dtype()) ? cast(parameter, DType::f32)
                                                                   : parameter;
}

}  // namespace

Conv::Conv(const Scope& scope, Dim in, Dim out, const Shape& kernel,
           const ConvLayerOptions& options, Where where)
    : Module(scope, "Conv") {
  const Frame frame = enter(where);
  options_ = checked(in, out, kernel, options);
  const Initializer start = fan_in_uniform(product(in / options.groups, kernel.numel()));
  weight_ = scope.parameter("weight", join({out, in / options.groups}, kernel), start);
  if (options.bias) bias_ = scope.parameter("bias", {out}, start);
}

Tensor Conv::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  return reel::conv(x, widened(weight_), widened(bias_), options_);
}

ConvTranspose::ConvTranspose(const Scope& scope, Dim in, Dim out, const Shape& kernel,
                             const ConvLayerOptions& options, Where where)
    : Module(scope, "ConvTranspose") {
  const Frame frame = enter(where);
  options_ = checked(in, out, kernel, options);
  const Initializer start = fan_in_uniform(product(in / options.groups, kernel.numel()));
  weight_ = scope.parameter("weight", join({in, out / options.groups}, kernel), start);
  if (options.bias) bias_ = scope.parameter("bias", {out}, start);
}

Tensor ConvTranspose::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  return reel::conv_transpose(x, widened(weight_), widened(bias_), options_);
}

}  // namespace reel::nn
