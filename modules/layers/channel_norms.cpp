#include "reel/nn/channel_norms.hpp"

#include "layers/checks.hpp"
#include "reel/ops/factories.hpp"

namespace reel::nn {

using namespace detail;

namespace {

// The op cannot check this when the layer has no weight.
void check_channels(const Tensor& x, Dim channels) {
  require(x.rank() >= 2 && x.size(1) == channels, "input {} must be [batch, {}, size...]",
          x.shape(), channels);
}

}  // namespace

BatchNorm::BatchNorm(const Scope& scope, Dim channels, const BatchNormOptions& options, Where where)
    : Module(scope, "BatchNorm"), channels_(channels), options_(options) {
  const Frame frame = enter(where);
  require_positive({{"channels", channels}});
  require_at_least_zero("eps", options.eps);
  require_probability("momentum", options.momentum.value_or(0));
  if (options.weight) weight_ = scope.parameter("weight", {channels}, init::constant(1));
  if (options.bias) bias_ = scope.parameter("bias", {channels}, init::constant(0));
  if (!options.track_running_stats) return;
  running_ = {scope.buffer("running_mean", zeros({channels}, scope.options())),
              scope.buffer("running_var", ones({channels}, scope.options())),
              scope.buffer("num_batches_tracked", zeros({}, {.dtype = DType::i64}))};
}

Tensor BatchNorm::operator()(const Tensor& x, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  check_channels(x, channels_);
  return reel::batch_norm(x, weight_, bias_,
                          {running_, pass.is_training(), options_.momentum, options_.eps});
}

GroupNorm::GroupNorm(const Scope& scope, Dim groups, Dim channels, const GroupNormOptions& options,
                     Where where)
    : Module(scope, "GroupNorm"), groups_(groups), channels_(channels), eps_(options.eps) {
  const Frame frame = enter(where);
  require_positive({{"groups", groups}, {"channels", channels}});
  require(channels % groups == 0, "{} groups must divide the {} channels", groups, channels);
  require_at_least_zero("eps", eps_);
  if (options.weight) weight_ = scope.parameter("weight", {channels}, init::constant(1));
  if (options.bias) bias_ = scope.parameter("bias", {channels}, init::constant(0));
}

Tensor GroupNorm::operator()(const Tensor& x, Where where) const {
  const Frame frame = enter(where);
  check_channels(x, channels_);
  return reel::group_norm(x, groups_, weight_, bias_, eps_);
}

}  // namespace reel::nn
