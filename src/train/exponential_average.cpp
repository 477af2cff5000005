#include "reel/train/exponential_average.hpp"

#include <cmath>

#include "core/require.hpp"
#include "reel/autograd.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel::train {

ExponentialAverage::ExponentialAverage(NamedTensors weights, double decay, Where where)
    : followed_(std::move(weights)), decay_(decay) {
  const Frame frame("ExponentialAverage", where);
  detail::require(decay >= 0 && decay < 1, "decay must be in [0, 1), not {}", decay);
  for (const NamedTensor& entry : followed_) {
    // A narrower dtype would round the small steps of an average away.
    const DType dtype = entry.tensor.dtype();
    const bool widens = is_floating(dtype) && dtype != DType::f64;
    const Tensor start = detach(entry.tensor);
    averages_.add({entry.name, clone(widens ? cast(start, DType::f32) : start), entry.aliases});
  }
  updates_ = zeros({}, {.dtype = DType::i64});
}

void ExponentialAverage::update(Where where) {
  const Frame frame("ExponentialAverage::update", where);
  const NoGrad no_grad;
  const Dim count = updates_.item<Dim>() + 1;
  // The newest weights' share of 1 + decay + ... + decay^(count - 1).
  const double share = (1 - decay_) / (1 - std::pow(decay_, static_cast<double>(count)));
  for (const NamedTensor& entry : followed_) {
    const Tensor average = averages_.at(entry.name);
    const Tensor now = cast(entry.tensor, average.dtype());
    const bool mixes = is_floating(average.dtype()) && share < 1;
    assign(average, mixes ? average + share * (now - average) : now);
  }
  assign(updates_, count);
}

NamedTensors ExponentialAverage::state() const {
  NamedTensors state{{"ema.updates", updates_}};
  state.add_all(averages_, "ema.weights.");
  return state;
}

}  // namespace reel::train
