#include "autograd/run.hpp"

#include <algorithm>

#include "autograd/anomaly.hpp"
#include "autograd/checkpoint.hpp"
#include "autograd/modes.hpp"
#include "core/layout.hpp"
#include "core/require.hpp"
#include "core/timeline.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

std::size_t checked_index(Dim index, std::size_t count, const char* what) {
  require(index >= 0 && static_cast<std::size_t>(index) < count,
          "the rule asks for {} {}, but the op recorded {}", what, index, count);
  return static_cast<std::size_t>(index);
}

NodeRun::Input& input_of(NodeRun& run, Dim index) {
  return run.inputs[checked_index(index, run.inputs.size(), "input")];
}

const Node::Output& producer_of(const NodeRun& run, Dim input) {
  const Edge& edge = run.node->inputs[checked_index(input, run.inputs.size(), "input")];
  require(edge.node != nullptr, "input {} needs no gradient, so its shape was not kept", input);
  return edge.node->outputs[static_cast<std::size_t>(edge.output)];
}

void check_versions(const Node& node) {
  for (const Saved& saved : node.saved) {
    if (saved.values.defined() && version(saved.values) != saved.version) {
      refuse(
          "a tensor {} that it saved has since been written to, by assign, a load or an optimizer; "
          "call backward before the write",
          saved.values.shape());
    }
  }
}

/// Undoes broadcasting.
Tensor sum_to(const Tensor& gradient, const Shape& shape) {
  const Dim added = gradient.rank() - shape.size();
  Axes axes;
  for (Dim axis = 0; axis < gradient.rank(); ++axis) {
    if (axis < added || shape[axis - added] != gradient.shape()[axis]) axes.push_back(axis);
  }
  return reshape(sum(gradient, axes), shape);
}

}  // namespace

Tensor Backward::grad(Dim output) const {
  const std::size_t index = checked_index(output, run_->gradients.size(), "output");
  if (run_->gradients[index].defined()) return run_->gradients[index];
  return zeros(run_->node->outputs[index].shape, run_->node->outputs[index].options);
}

Tensor Backward::saved(Dim index) const {
  const Node& node = *run_->node;
  const Saved& saved = node.saved[checked_index(index, node.first_saved_output, "saved tensor")];
  return modes().recording && saved.values.defined() ? attached(saved.values, saved.edge)
                                                     : saved.values;
}

Tensor Backward::output(Dim index) const {
  const Node& node = *run_->node;
  const std::size_t count = node.saved.size() - node.first_saved_output;
  const Tensor& y =
      node.saved[node.first_saved_output + checked_index(index, count, "saved output")].values;
  return modes().recording && is_floating(y.dtype()) ? attached(y, {run_->node, index}) : y;
}

bool Backward::needs(Dim input) const { return input_of(*run_, input).total != nullptr; }

const Shape& Backward::input_shape(Dim input) const { return producer_of(*run_, input).shape; }

void Backward::set(Dim input, Tensor gradient) {
  NodeRun::Input& slot = input_of(*run_, input);
  if (slot.total == nullptr) return;
  const auto& [shape, options] = producer_of(*run_, input);
  require(gradient.dtype() == options.dtype && gradient.device() == options.device,
          "input {} is {} on {}, but its gradient is {} on {}", input, options.dtype,
          options.device, gradient.dtype(), gradient.device());
  if (gradient.shape() != shape) {
    require(broadcasts_to(shape, gradient.shape()), "input {} is {}, but its gradient is {}", input,
            shape, gradient.shape());
    gradient = sum_to(gradient, shape);
  }
  add_to(*slot.total, std::move(gradient));
  slot.answered = true;
}

namespace detail {

void run_rule(NodeRun& run) {
  Node& node = *run.node;
  Frame frame("backward", {});
  Access::resume(frame, node.site);
  if (Timeline::current() != nullptr) Timeline::current()->begin(frame, Timeline::Kind::derivative);
  const ModeGuard precision(modes().bf16_products, node.bf16_products);
  if (node.recomputation) node.recomputation->restore(node);
  // The check is repeated, as on_final or a checkpointed block may have written meanwhile.
  check_versions(node);
  {
    const ModeGuard unchecked(modes().anomalies, false);
    auto backward = Access::backward<Backward>(run);
    // A rule that captured nothing reads nothing, and any address will do for it.
    node.rule(node.closure.empty() ? static_cast<const void*>(&node) : node.closure.data(),
              backward);
  }
  for (std::size_t i = 0; i < run.inputs.size(); ++i) {
    const NodeRun::Input& input = run.inputs[i];
    if (input.total == nullptr) continue;
    require(input.answered, "the rule gave input {} no gradient", i);
    if (modes().anomalies && input.total->defined()) check_gradient(*input.total, i);
  }
  // A node that saved nothing stays as it is, so graphs and threads can share it.
  const auto holds_values = [](const Saved& saved) { return saved.values.defined(); };
  if (!run.keep_graph && std::any_of(node.saved.begin(), node.saved.end(), holds_values)) {
    node.saved.clear();
    node.recomputation.reset();
    node.released = true;
  }
}

void check_saved(const Node& node) {
  Frame frame("backward", {});
  Access::resume(frame, node.site);
  require(!node.released,
          "an earlier backward has released its saved tensors; give that one keep_graph");
  check_versions(node);
  if (node.recomputation) node.recomputation->check_inputs();
}

void add_to(Tensor& total, Tensor gradient) {
  if (!total.defined()) {
    total = std::move(gradient);
    return;
  }
  if (!is_sole_owner(total)) std::swap(total, gradient);
  if (total.requires_grad() || gradient.requires_grad() || !is_sole_owner(total)) {
    total = total + gradient;
  } else {
    backend(total).binary(Binary::add, view(total), view(gradient), view(total));
  }
}

void skip(Backward& b, Dim input) { input_of(Access::run(b), input).answered = true; }

Tensor running_total(Backward& b, Dim input) {
  NodeRun::Input& slot = input_of(Access::run(b), input);
  const Tensor* total = slot.total;
  if (modes().recording || total == nullptr || !total->defined() || total->requires_grad() ||
      !total->is_contiguous() || !is_sole_owner(*total)) {
    return {};
  }
  slot.answered = true;
  return *total;
}

bool claim_saved(const Backward& b, Dim index) {
  const NodeRun& run = Access::run(b);
  if (run.keep_graph || !is_sole_owner(run.node->saved[static_cast<std::size_t>(index)].values)) {
    return false;
  }
  // This comes now, so that no later pass reads the overwritten values even if this one throws.
  run.node->released = true;
  return true;
}

void differentiate(Backward& b, FunctionRef<Tensor(const std::vector<Tensor>&)> composition) {
  const bool recorded = modes().recording;
  const Dim count = std::ssize(Access::run(b).inputs);
  std::vector<Tensor> inputs;
  std::vector<Tensor> wanted;
  Tensor y;
  {
    const ModeGuard recording(modes().recording, true);
    // Each input gets a node of its own, or attention(x, x, x) would count x three times.
    for (Dim i = 0; i < count; ++i) {
      const Tensor x = b.saved(i);
      inputs.push_back(b.needs(i) ? identity(x) : x);
      if (b.needs(i)) wanted.push_back(inputs.back());
    }
    y = composition(inputs);
  }
  const Gradients gradients = backward(y, wanted, {.seed = b.grad(), .record = recorded});
  for (Dim i = 0; i < count; ++i) {
    if (b.needs(i)) b.set(i, gradients[inputs[static_cast<std::size_t>(i)]]);
  }
}

}  // namespace detail
}  // namespace reel
