#include "reel/ops/losses.hpp"

#include <cmath>
#include <limits>

#include "ops/formulas.hpp"
#include "ops/moments.hpp"
#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

struct Labels {
  Dim ignore_index;
  double smoothing;
};

/// The targets, with class 0 standing in for those that are ignored.
Tensor valid_classes(const Tensor& targets, const Labels& labels) {
  return where(targets != labels.ignore_index, targets, 0);
}

/// Each target's loss.
Tensor compose(const Tensor& logits, const Tensor& targets, const Labels& labels,
               const Tensor& class_weight = {}) {
  const Tensor counted = targets != labels.ignore_index;
  // An ignored row may be all -inf, whose softmax would put NaN in the gradient.
  const Tensor log_p = log_softmax(where(unsqueeze(counted, -1), logits, 0));
  const Tensor classes = valid_classes(targets, labels);
  Tensor losses = -squeeze(gather(log_p, -1, unsqueeze(classes, -1)), -1);
  if (class_weight.defined()) losses = losses * index_select(class_weight, 0, classes);
  if (labels.smoothing > 0) {
    const Tensor spread = -mean(class_weight.defined() ? log_p * class_weight : log_p, -1);
    losses = (1 - labels.smoothing) * losses + labels.smoothing * spread;
  }
  return where(counted, losses, 0);
}

/// The tensors of a CrossEntropyCall, which keep its views valid.
struct LossArguments {
  LossArguments(const Tensor& logits, const Tensor& targets, const Tensor& statistics,
                const Labels& labels)
      : logits(as_rows(logits, {targets.numel(), logits.shape()[-1]})),
        targets(as_rows(targets, targets.numel())),
        call{view(this->logits), view(this->targets), view(statistics), labels.ignore_index,
             labels.smoothing} {}

  Tensor logits, targets;
  CrossEntropyCall call;
};

void cross_entropy_backward(Backward& b, const Labels& labels) {
  // The logits are often the largest tensor of a step, so their gradient takes their place.
  const bool in_place = claim_saved(b, 0);
  const Tensor logits = b.saved(0);
  if (FusedKernels* kernels = fused_for_backward(logits)) {
    const LossArguments in(logits, b.saved(1), b.saved(2), labels);
    const Tensor dlogits = in_place ? in.logits : allocate_like(in.logits);
    const Tensor grad = untracked_reshape(b.grad(), in.targets.shape());
    if (kernels->cross_entropy_backward(in.call, view(grad), view(dlogits))) {
      return b.set(0, untracked_reshape(dlogits, logits.shape()));
    }
  }
  differentiate(b, [&](const std::vector<Tensor>& in) { return compose(in[0], in[1], labels); });
}

Tensor target_losses(const Frame& frame, const Tensor& logits, const Tensor& targets,
                     const Labels& labels) {
  if (FusedKernels* kernels = fused(logits)) {
    const Tensor statistics = allocate({targets.numel(), 2}, logits.options());
    const LossArguments in(logits, targets, statistics, labels);
    Tensor losses = allocate(targets.shape(), logits.options());
    if (kernels->cross_entropy(in.call, view(untracked_reshape(losses, in.targets.shape())))) {
      return record(frame, std::move(losses),
                    {.inputs = {logits, targets}, .saved = {logits, targets, statistics}},
                    [labels](Backward& b) { cross_entropy_backward(b, labels); });
    }
  }
  return compose(logits, targets, labels);
}

void require_targets(const Tensor& x, const Tensor& targets) {
  require_floating(x);
  require(targets.shape() == x.shape(), "the targets {} must have the input's shape, {}",
          targets.shape(), x.shape());
  require_same_kind(targets, x, "the targets");
}

Tensor combine(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum || losses.numel() == 0 ? sum(losses) : mean(losses);
}

/// The sum of probabilities * values along the last axis. A probability of 0 adds nothing, even
/// where its value is -inf, as that of a masked class is.
Tensor expectation(const Tensor& probabilities, const Tensor& values) {
  const Frame frame("expectation", {});
  const Tensor sums = moments(values, values.rank() - 1, {}, probabilities).second;
  return record(frame, squeeze(cast(sums, values.dtype()), -1),
                {.inputs = {probabilities, values},
                 .saved = {saved_for(values, probabilities), saved_for(probabilities, values)}},
                [](Backward& b) {
                  if (b.needs(0)) b.set(0, unsqueeze(b.grad(), -1) * b.saved(1));
                  if (b.needs(1)) b.set(1, unsqueeze(b.grad(), -1) * b.saved(0));
                });
}

Tensor soft_target_losses(const Tensor& logits, Tensor targets, double smoothing,
                          const Tensor& class_weight) {
  if (smoothing > 0) {
    targets = targets * (1 - smoothing) + smoothing / static_cast<double>(logits.size(-1));
  }
  if (class_weight.defined()) targets = targets * class_weight;
  const Tensor shifted = logits - max(detach(logits), -1, {.keep_dims = true});
  return sum(targets, -1) * log(sum(exp(shifted), -1)) - expectation(targets, shifted);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options, Where where) {
  const Frame frame("cross_entropy", where);
  require_floating(logits, "the logits");
  require(logits.rank() > 0 && logits.shape()[-1] > 0, "the logits {} must end in the classes",
          logits.shape());
  const Dim classes = logits.shape()[-1];
  const bool are_soft = is_floating(targets.dtype()) && targets.shape() == logits.shape();
  require(are_soft || targets.shape() == logits.shape().first(-1),
          "the targets {} must be {}, one class id each, to match logits {} with the classes last",
          targets.shape(), logits.shape().first(-1), logits.shape());
  require_probability("label_smoothing", options.label_smoothing);
  require_same_device(targets, logits, "the targets");
  if (are_soft) require_same_kind(targets, logits, "the soft targets");
  if (!are_soft) require_indices(targets, classes, "the targets", options.ignore_index);
  const Tensor weight = options.class_weight.defined() ? detach(options.class_weight) : Tensor();
  if (weight.defined()) {
    require(weight.shape() == Shape{classes}, "class_weight {} must be [{}], to match logits {}",
            weight.shape(), classes, logits.shape());
    require_same_kind(weight, logits, "class_weight");
  }

  if (are_soft) {
    return combine(soft_target_losses(logits, targets, options.label_smoothing, weight),
                   options.reduction);
  }
  const Labels labels{options.ignore_index, options.label_smoothing};
  const Tensor losses = weight.defined() ? compose(logits, targets, labels, weight)
                                         : target_losses(frame, logits, targets, labels);
  if (options.reduction != Reduction::mean) return combine(losses, options.reduction);
  Tensor counts = cast(targets != labels.ignore_index, logits.dtype());
  if (weight.defined()) counts = counts * index_select(weight, 0, valid_classes(targets, labels));
  const Tensor count = sum(counts);
  return sum(losses) / reel::where(count == 0, 1, count);
}

Tensor mse_loss(const Tensor& x, const Tensor& targets, LossOptions options, Where where) {
  const Frame frame("mse_loss", where);
  require_targets(x, targets);
  return combine(square(x - targets), options.reduction);
}

Tensor l1_loss(const Tensor& x, const Tensor& targets, LossOptions options, Where where) {
  const Frame frame("l1_loss", where);
  require_targets(x, targets);
  return combine(abs(x - targets), options.reduction);
}

Tensor binary_cross_entropy(const Tensor& logits, const Tensor& targets, LossOptions options,
                            Where where) {
  const Frame frame("binary_cross_entropy", where);
  require_targets(logits, targets);
  return combine(targets * softplus(-logits) + (1 - targets) * softplus(logits), options.reduction);
}

Tensor huber_loss(const Tensor& x, const Tensor& targets, HuberOptions options, Where where) {
  const Frame frame("huber_loss", where);
  require_targets(x, targets);
  require(std::isfinite(options.delta) && options.delta > 0, "delta must be positive, not {}",
          options.delta);
  const Tensor delta = full({}, options.delta, x.options());
  const Tensor losses =
      record(frame, formula(Formula::huber, {alias(x), alias(targets), delta}),
             {.inputs = {x, targets}, .saved = {x, targets, delta}}, [](Backward& b) {
               Tensor slope =
                   formula(Formula::huber_slope, {b.saved(0), b.saved(1), b.saved(2), b.grad()});
               if (b.needs(1)) b.set(1, -slope);
               b.set(0, std::move(slope));
             });
  return combine(losses, options.reduction);
}

Tensor kl_divergence(const Tensor& log_probabilities, const Tensor& targets,
                     KlDivergenceOptions options, Where where) {
  const Frame frame("kl_divergence", where);
  require_targets(log_probabilities, targets);
  require_rank(targets, 1, "the targets");
  require(options.log_targets || targets.numel() == 0 || !(min(detach(targets)).item<double>() < 0),
          "the targets must be probabilities, but one is negative; set log_targets for logarithms");
  // The floors keep an infinity out of the gradient of a target with no mass.
  const Tensor logarithms = options.log_targets
                                ? maximum(targets, -1e30)
                                : log(maximum(targets, std::numeric_limits<float>::min()));
  const Tensor probabilities = options.log_targets ? exp(logarithms) : targets;
  return combine(-expectation(probabilities, log_probabilities - logarithms), options.reduction);
}

}  // namespace reel
