#include "reel/optim/adam.hpp"

#include <cmath>

#include "autograd/modes.hpp"
#include "optim/rules.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/math.hpp"

namespace reel::optim {

using namespace detail;

namespace {

enum class Decay { coupled, decoupled };

/// Checks either kind of options, and names the buffers that both need.
std::vector<std::string> checked_buffers(const auto& options) {
  require_rate_and_decay(options);
  require_fraction("beta1", options.beta1);
  require_fraction("beta2", options.beta2);
  require_non_negative("eps", options.eps);
  return {"mean", "mean_square"};
}

bool may_fuse(const Tensor& parameter) {
  return fused(parameter) != nullptr && parameter.is_contiguous();
}

/// Fills in the views of `call`, whose numbers are set.
bool run_fused(const auto& update, AdamCall call) {
  const Tensor& parameter = update.parameter;
  if (!may_fuse(parameter)) return false;
  call.parameter = view(parameter);
  call.gradient = view(update.unscaled_gradient);
  call.scale = view(update.scale);
  call.mean = view(update.buffers[0]);
  call.mean_square = view(update.buffers[1]);
  if (!fused(parameter)->adam({&call, 1})) return false;
  mark_written(parameter);
  for (const Tensor& buffer : update.buffers) mark_written(buffer);
  return true;
}

void run_composed(const auto& update, const AdamCall& call) {
  const Tensor gradient = update.full_gradient(call.coupled_decay);
  const Tensor& mean = update.buffers[0];
  const Tensor& mean_square = update.buffers[1];
  assign(mean, faded(mean, call.beta1, (1 - call.beta1) * gradient));
  assign(mean_square, faded(mean_square, call.beta2, (1 - call.beta2) * gradient * gradient));
  move_parameter(update.parameter, call.step_size,
                 mean / (sqrt(mean_square) * call.correction + call.eps), call.shrink);
}

void adam_step(const auto& update, const auto& options, Decay decay) {
  const double rate = options.learning_rate * update.rate_factor;
  const auto step = static_cast<double>(update.step);
  AdamCall call;
  call.beta1 = options.beta1;
  call.beta2 = options.beta2;
  call.eps = options.eps;
  call.coupled_decay = decay == Decay::coupled ? options.weight_decay : 0;
  call.shrink = decay == Decay::decoupled ? 1 - rate * options.weight_decay : 1;
  // Both means start at 0, and these undo the bias which that leaves.
  call.step_size = rate / (1 - std::pow(options.beta1, step));
  call.correction = 1 / std::sqrt(1 - std::pow(options.beta2, step));
  if (!run_fused(update, call)) run_composed(update, call);
}

}  // namespace

Adam::Adam(const NamedTensors& parameters, const AdamOptions& options, Where where)
    : Adam(std::vector{Group<AdamOptions>{parameters, options}}, where) {}

Adam::Adam(const std::vector<Group<AdamOptions>>& groups, Where where) {
  const Frame frame("Adam", where);
  for (const auto& [parameters, options] : groups) {
    add_group(parameters, checked_buffers(options));
    options_.push_back(options);
  }
}

bool Adam::cannot_fail(const Tensor& parameter) const { return may_fuse(parameter); }

void Adam::apply_all(const std::vector<Update>& updates) const {
  for (const Update& update : updates) apply(update);
}

void Adam::apply(const Update& update) const {
  adam_step(update, options_[update.group], Decay::coupled);
}

AdamW::AdamW(const NamedTensors& parameters, const AdamWOptions& options, Where where)
    : AdamW(std::vector{Group<AdamWOptions>{parameters, options}}, where) {}

AdamW::AdamW(const std::vector<Group<AdamWOptions>>& groups, Where where) {
  const Frame frame("AdamW", where);
  for (const auto& [parameters, options] : groups) {
    add_group(parameters, checked_buffers(options));
    options_.push_back(options);
  }
}

bool AdamW::cannot_fail(const Tensor& parameter) const { return may_fuse(parameter); }

void AdamW::apply_all(const std::vector<Update>& updates) const {
  for (const Update& update : updates) apply(update);
}

Tensor AdamW::new_buffer(std::size_t, std::size_t, const Tensor& parameter) const {
  return zeros_like(parameter);
}

void AdamW::apply(const Update& update) const {
  adam_step(update, options_[update.group], Decay::decoupled);
}

}  // namespace reel::optim
