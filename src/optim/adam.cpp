#include "reel/optim/adam.hpp"

#include <array>
#include <cmath>
#include <span>

#include "autograd/modes.hpp"
#include "core/require.hpp"
#include "dtypes/moment_codes.hpp"
#include "ops/rounded_copy.hpp"
#include "optim/coded_moments.hpp"
#include "optim/rules.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/views.hpp"

namespace reel::optim {

using namespace detail;

namespace {

enum class Decay { coupled, decoupled };

/// The places of the buffers. Only AdamW's small state has the last two.
enum AdamBuffer : std::size_t { means, mean_squares, mean_units, mean_square_units };

bool is_coded(const std::vector<Tensor>& buffers) { return !is_floating(buffers[means].dtype()); }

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

/// Returns a call with its numbers set, and no views.
AdamCall numbers_of(const auto& update, const auto& options, Decay decay) {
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
  if (is_coded(update.buffers)) call.rounding = Key(update.step).fold("AdamW's rounding");
  return call;
}

/// Updates all in one call of their device's kernel, or none.
bool run_fused(const auto& updates, const auto& options, Decay decay) {
  std::vector<AdamCall> calls;
  std::vector<Tensor> rounded_copies;
  calls.reserve(updates.size());
  for (const auto& update : updates) {
    const Tensor& parameter = update.parameter;
    if (!may_fuse(parameter) || fused(parameter) != fused(updates[0].parameter)) return false;
    AdamCall& call = calls.emplace_back(numbers_of(update, options[update.group], decay));
    call.parameter = view(parameter);
    call.rounded = view(rounded_copies.emplace_back(rounded_copy_to_refresh(parameter)));
    call.gradient = view(update.unscaled_gradient);
    call.scale = view(update.scale);
    call.mean = view(update.buffers[means]);
    call.mean_square = view(update.buffers[mean_squares]);
    if (!is_coded(update.buffers)) continue;
    call.mean_units = view(update.buffers[mean_units]);
    call.mean_square_units = view(update.buffers[mean_square_units]);
  }
  if (calls.empty() || !fused(updates[0].parameter)->adam(calls)) return false;
  for (std::size_t i = 0; i < updates.size(); ++i) {
    mark_written(updates[i].parameter);
    mark_refreshed(updates[i].parameter, rounded_copies[i]);
    for (const Tensor& buffer : updates[i].buffers) {
      if (buffer.defined()) mark_written(buffer);
    }
  }
  return true;
}

void run_composed(const auto& update, const AdamCall& call) {
  const std::vector<Tensor>& buffers = update.buffers;
  Tensor mean = buffers[means];
  Tensor mean_square = buffers[mean_squares];
  if (is_coded(buffers)) {
    mean = decoded_moment(mean, buffers[mean_units]);
    mean_square = square(decoded_moment(mean_square, buffers[mean_square_units]));
  }
  const Tensor gradient = update.full_gradient(call.coupled_decay);
  assign(mean, faded(mean, call.beta1, (1 - call.beta1) * gradient));
  assign(mean_square, faded(mean_square, call.beta2, (1 - call.beta2) * gradient * gradient));
  const Tensor root = sqrt(mean_square);
  move_parameter(update.parameter, call.step_size, mean / (root * call.correction + call.eps),
                 call.shrink);
  if (!is_coded(buffers)) return;
  const Tensor noise = uniform(call.rounding, {buffers[mean_units].numel(), 2}, mean.options());
  encode_moment(mean, slice(noise, 1, 0, 1), buffers[means], buffers[mean_units]);
  encode_moment(minimum(root, largest_moment_root), slice(noise, 1, 1, 2), buffers[mean_squares],
                buffers[mean_square_units]);
}

/// `updates` is a span, and `options` has those of each group.
void adam_steps(const auto& updates, const auto& options, Decay decay) {
  if (run_fused(updates, options, decay)) return;
  for (const auto& update : updates) {
    if (run_fused(std::span(&update, 1), options, decay)) continue;
    run_composed(update, numbers_of(update, options[update.group], decay));
  }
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
  adam_steps(std::span(updates), options_, Decay::coupled);
}

void Adam::apply(const Update& update) const {
  adam_steps(std::span(&update, 1), options_, Decay::coupled);
}

AdamW::AdamW(const NamedTensors& parameters, const AdamWOptions& options, Where where)
    : AdamW(std::vector{Group<AdamWOptions>{parameters, options}}, where) {}

AdamW::AdamW(const std::vector<Group<AdamWOptions>>& groups, Where where) {
  const Frame frame("AdamW", where);
  for (const auto& [parameters, options] : groups) {
    require(options.state >= AdamState::full && options.state <= AdamState::bits8,
            "the state must be full, bits16 or bits8");
    std::vector<std::string> buffers = checked_buffers(options);
    buffers.insert(buffers.end(), {"mean_units", "mean_square_units"});
    add_group(parameters, buffers);
    options_.push_back(options);
  }
}

bool AdamW::cannot_fail(const Tensor& parameter) const { return may_fuse(parameter); }

void AdamW::apply_all(const std::vector<Update>& updates) const {
  adam_steps(std::span(updates), options_, Decay::decoupled);
}

Tensor AdamW::new_buffer(std::size_t group, std::size_t index, const Tensor& parameter) const {
  constexpr Dim least_coded = 4096;
  const AdamState state = options_[group].state;
  if (state == AdamState::full || parameter.dtype() != DType::f32 ||
      parameter.numel() < least_coded) {
    return index < mean_units ? zeros_like(parameter) : Tensor();
  }
  if (index >= mean_units) {
    return zeros({ceil_div(parameter.numel(), moment_block)}, parameter.options());
  }
  const std::array dtypes = state == AdamState::bits8 ? std::array{DType::i8, DType::u8}
                                                      : std::array{DType::i16, DType::u16};
  return zeros(parameter.shape(), {dtypes[index], parameter.device()});
}

void AdamW::apply(const Update& update) const {
  adam_steps(std::span(&update, 1), options_, Decay::decoupled);
}

}  // namespace reel::optim
