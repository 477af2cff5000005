#include <algorithm>
#include <cstring>

#include "autograd/anomaly.hpp"
#include "autograd/checkpoint.hpp"
#include "autograd/modes.hpp"
#include "autograd/node.hpp"
#include "autograd/run.hpp"
#include "core/require.hpp"
#include "reel/autograd.hpp"

namespace reel {

using namespace detail;

namespace {

Saved keep(const Tensor& x) { return x.defined() ? Saved{x, edge_of(x), version(x)} : Saved{}; }

void set_frozen(const Tensor& x, bool frozen) {
  const std::shared_ptr<Node>& node = impl(x).edge.node;
  require(node && node->is_variable(), "the tensor is neither a parameter nor a variable");
  require(frozen || !is_storage_only(x.dtype()), "a {} tensor has no gradient; train in f32",
          x.dtype());
  impl(x).frozen = frozen;
}

}  // namespace

void detail::record(const Frame& frame, std::span<Tensor> outputs, const Recording& recording,
                    Rule rule) {
  const Modes& mode = modes();
  if (mode.anomalies) check_forward(recording.inputs, outputs);
  if (mode.capture != nullptr) mode.capture->watch(recording.inputs);
  for (Tensor& y : outputs) {
    // The caller may hold this very tensor, as when an op returns its input.
    if (impl(y).edge.node || Access::impl(y).use_count() > 1) y = alias(y);
  }
  const auto is_real = [](const Tensor& y) { return is_floating(y.dtype()); };
  if (std::none_of(recording.inputs.begin(), recording.inputs.end(), is_tracked) ||
      std::none_of(outputs.begin(), outputs.end(), is_real)) {
    return;
  }

  for (const Tensor& y : outputs) {
    require(!is_storage_only(y.dtype()) || !is_real(y), "a {} tensor has no gradient; detach first",
            y.dtype());
  }

  const std::shared_ptr<Node> node = make_node(frame);
  node->rule = rule.call;
  node->bf16_products = mode.bf16_products;
  if (rule.size > 0) {
    node->closure.resize(rule.size / sizeof(std::max_align_t) + 1);
    std::memcpy(node->closure.data(), rule.closure, rule.size);
  }
  node->inputs.reserve(recording.inputs.size());
  for (const Tensor& x : recording.inputs) node->inputs.push_back(edge_of(x));
  node->saved.reserve(recording.saved.size() + (recording.save_output ? outputs.size() : 0));
  for (const Tensor& x : recording.saved) node->saved.push_back(keep(x));
  node->first_saved_output = node->saved.size();
  for (const Tensor& y : outputs) {
    if (recording.save_output) node->saved.push_back(keep(alias(y)));
    if (is_real(y)) impl(y).edge = {node, std::ssize(node->outputs)};
    node->outputs.push_back({y.shape(), y.options()});
  }
  if (mode.capture != nullptr) mode.capture->nodes.push_back(node);
}

Tensor variable(const Tensor& x, Where where) {
  const Frame frame("variable", where);
  require(is_floating(x.dtype()), "only a floating tensor can have a gradient, not {}", x.dtype());
  std::shared_ptr<Node> node = make_node(frame);
  node->outputs.push_back({x.shape(), x.options()});
  Tensor y = attached(x, {std::move(node)});
  impl(y).storage->holds_variable = true;
  impl(y).frozen = is_storage_only(x.dtype());
  return y;
}

Tensor detach(const Tensor& x, Where where) {
  const Frame frame("detach", where);
  return alias(x);
}

void freeze(const Tensor& x, Where where) {
  const Frame frame("freeze", where);
  set_frozen(x, true);
}

void unfreeze(const Tensor& x, Where where) {
  const Frame frame("unfreeze", where);
  set_frozen(x, false);
}

Tensor mark_skipped(const Tensor& x, const NamedTensors& parameters, Where where) {
  const Frame frame("mark_skipped", where);
  Recording recording{.inputs = {x}};
  for (const NamedTensor& entry : parameters) recording.inputs.push_back(entry.tensor);
  return record(frame, alias(x), recording, [count = parameters.size()](Backward& b) {
    b.set(0, b.grad());
    for (Dim input = 1; input <= count; ++input) skip(b, input);
  });
}

}  // namespace reel
