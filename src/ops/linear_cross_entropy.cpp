#include <algorithm>

#include "ops/linear_steps.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/losses.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// Each block reads the whole weight and its gradient, which fewer rows would not pay for.
constexpr Dim most_block_rows = 384;

/// For x [rows, dim] and targets [rows], none of them ignored.
Tensor compose(const Tensor& x, const Tensor& weight, const Tensor& targets, double smoothing) {
  return cross_entropy(
      linear(x, weight), targets,
      {.reduction = Reduction::sum, .ignore_index = -1, .label_smoothing = smoothing});
}

/// The summed loss and, where they are wanted, its gradients. It is a scalar, so they are known
/// up to a factor while a block's logits are still at hand.
struct Sums {
  Tensor loss{}, dx{}, dweight{};
};

/// Its loss is not defined if the kernels decline.
Sums sum_by_blocks(FusedKernels& kernels, const Tensor& x, const Tensor& weight,
                   const Tensor& targets, double smoothing) {
  const Sums sums{.dx = is_tracked(x) ? allocate_like(x) : Tensor(),
                  .dweight = is_tracked(weight) ? allocate_like(weight) : Tensor()};
  const bool is_weight_fixed = !is_tracked(weight);
  const NoGrad no_grad;
  const Dim rows = x.size(0);
  const Dim block_rows = ceil_div(rows, ceil_div(rows, most_block_rows));
  const Tensor losses = allocate({rows}, x.options());
  const Tensor statistics = allocate({block_rows, 2}, x.options());
  const Tensor one = ones({}, x.options());
  for (Dim first = 0; first < rows; first += block_rows) {
    const Dim count = std::min(block_rows, rows - first);
    const auto block = [&](const Tensor& all) { return untracked_slice(all, 0, first, count); };
    const Tensor logits = allocate({count, weight.size(0)}, x.options());
    if (!run_linear(kernels, {block(x), weight, logits, {}, {}, {}, nullptr, is_weight_fixed}))
      return {};
    const CrossEntropyCall call{view(logits), view(block(targets)),
                                view(untracked_slice(statistics, 0, 0, count)), -1, smoothing};
    if (!kernels.cross_entropy(call, view(block(losses)))) return {};
    if (!sums.dx.defined() && !sums.dweight.defined()) continue;

    const Tensor& dlogits = logits;
    if (!kernels.cross_entropy_backward(call, view(one, {count}), view(dlogits))) return {};
    if (sums.dx.defined() && !run_linear(kernels, {dlogits, transpose(weight), block(sums.dx)}))
      return {};
    if (sums.dweight.defined() &&
        !run_linear(kernels, {.x = transpose(dlogits),
                              .weight = transpose(block(x)),
                              .out = sums.dweight,
                              .residual = first > 0 ? sums.dweight : Tensor()})) {
      return {};
    }
  }
  return {sum(losses), sums.dx, sums.dweight};
}

void scale_sums(Backward& b, double smoothing) {
  if (modes().recording) {
    return differentiate(
        b, [&](const std::vector<Tensor>& in) { return compose(in[0], in[1], in[2], smoothing); });
  }
  if (b.needs(0)) b.set(0, b.saved(3) * b.grad());
  if (b.needs(1)) b.set(1, b.saved(4) * b.grad());
}

Tensor summed_loss(const Frame& frame, const Tensor& x, const Tensor& weight, const Tensor& targets,
                   double smoothing) {
  if (FusedKernels* kernels = fused(x);
      kernels != nullptr && x.size(0) > most_block_rows && suits_linear(x, x.size(1), weight, {})) {
    if (Sums sums = sum_by_blocks(*kernels, x, weight, targets, smoothing); sums.loss.defined()) {
      return record(
          frame, std::move(sums.loss),
          {.inputs = {x, weight, targets}, .saved = {x, weight, targets, sums.dx, sums.dweight}},
          [smoothing](Backward& b) { scale_sums(b, smoothing); });
    }
  }
  return compose(x, weight, targets, smoothing);
}

/// The places of the targets that count.
Tensor counted_rows(const Tensor& targets, Dim ignore_index) {
  const std::vector<Dim> classes = targets.to_vector<Dim>();
  std::vector<Dim> rows;
  for (std::size_t row = 0; row < classes.size(); ++row) {
    if (classes[row] != ignore_index) rows.push_back(static_cast<Dim>(row));
  }
  return to_device(from_values(rows, {static_cast<Dim>(rows.size())}), targets.device());
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const CrossEntropyOptions& options, Where where) {
  const Frame frame("linear_cross_entropy", where);
  const bool are_soft = is_floating(targets.dtype()) && targets.rank() == x.rank();
  if (options.reduction == Reduction::none || options.class_weight.defined() || are_soft) {
    return cross_entropy(linear(x, weight), targets, options);
  }
  require(weight.rank() == 2 && weight.size(0) > 0, "the weight {} must be [classes, dim]",
          weight.shape());
  require(x.rank() > 0 && x.size(-1) == weight.size(1),
          "input {} must end in {}, to match weight {}", x.shape(), weight.size(1), weight.shape());
  require(targets.shape() == x.shape().first(-1), "the targets {} must be {}, to match input {}",
          targets.shape(), x.shape().first(-1), x.shape());
  require_floating(x);
  require_probability("label_smoothing", options.label_smoothing);
  require_same_device(targets, x, "the targets");
  require_indices(targets, weight.size(0), "the targets", options.ignore_index);

  Tensor rows = reshape(x, {targets.numel(), x.size(-1)});
  Tensor classes = untracked_contiguous(untracked_reshape(targets, {targets.numel()}));
  if (const Tensor counted = counted_rows(classes, options.ignore_index);
      counted.numel() < classes.numel()) {
    rows = index_select(rows, 0, counted);
    classes = index_select(classes, 0, counted);
  }
  const Tensor total = summed_loss(frame, rows, weight, classes, options.label_smoothing);
  return options.reduction == Reduction::sum ? total : total / std::max<Dim>(classes.numel(), 1);
}

}  // namespace reel
