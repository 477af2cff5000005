#include "autograd/checkpoint.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

#include "autograd/modes.hpp"
#include "core/require.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/reductions.hpp"

namespace reel {

using namespace detail;

namespace {

/// Two runs that compute the same agree in this, and others seldom do. It is never NaN.
double fingerprint(const Tensor& result, Where where) {
  if (!result.requires_grad()) return 0;
  const Frame frame("checkpoint", where);
  const ModeGuard unchecked(modes().anomalies, false);
  const auto total = sum(detach(result)).item<double>();
  return std::isnan(total) ? 0 : total;
}

Tensor run_captured(const std::function<Tensor()>& block, Capture& capture, Where where = {}) {
  const CaptureGuard capturing(&capture);
  Tensor result = block();
  capture.fingerprint = fingerprint(result, where);
  return result;
}

bool are_twins(const Node& a, const Node& b) {
  return a.rule == b.rule && a.saved.size() == b.saved.size() &&
         a.outputs.front().shape == b.outputs.front().shape;
}

/// Says whether the second run read everything that the first did.
bool reads_the_same(const std::vector<Saved>& first, const std::vector<Saved>& second) {
  const auto place = [](const Saved& input) {
    const TensorImpl& x = impl(input.values);
    return std::tuple(x.storage->serial, x.offset, x.shape.numel());
  };
  std::set<std::tuple<std::uint64_t, Dim, Dim>> places;
  for (const Saved& input : second) places.insert(place(input));
  return std::all_of(first.begin(), first.end(),
                     [&](const Saved& input) { return places.contains(place(input)); });
}

}  // namespace

CaptureGuard::CaptureGuard(Capture* capture) : previous_(std::exchange(modes().capture, capture)) {}
CaptureGuard::~CaptureGuard() { modes().capture = previous_; }

void Capture::watch(const std::vector<Tensor>& op_inputs) {
  for (const Tensor& x : op_inputs) {
    if (x.defined() && !made(x)) inputs.push_back({alias(x), Edge{nullptr, 0}, version(x)});
  }
}

Recomputation::Recomputation(std::function<Tensor()> block, const Capture& first_run)
    : block_(std::move(block)),
      nodes_(first_run.nodes.begin(), first_run.nodes.end()),
      inputs_(first_run.inputs),
      fingerprint_(first_run.fingerprint),
      fusion_(modes().fusion),
      bf16_products_(modes().bf16_products),
      batch_invariant_(modes().batch_invariant),
      exact_products_(modes().exact_products) {}

void Recomputation::check_inputs() const {
  for (const Saved& input : inputs_) {
    require(version(input.values) == input.version,
            "a tensor {} that its checkpointed block reads has since been written to; call "
            "backward before the write",
            input.values.shape());
  }
}

void Recomputation::restore(const Node& node) const {
  if (std::none_of(node.saved.begin(), node.saved.end(), std::mem_fn(&Saved::dropped))) return;
  check_inputs();
  const ModeGuard recording(modes().recording, true);
  const ModeGuard fusion(modes().fusion, fusion_);
  const ModeGuard precision(modes().bf16_products, bf16_products_);
  const ModeGuard invariance(modes().batch_invariant, batch_invariant_);
  const ModeGuard exactness(modes().exact_products, exact_products_);
  Capture again;
  again.is_rerun = true;
  run_captured(block_, again);

  const auto is_twin = [](const std::weak_ptr<Node>& earlier, const std::shared_ptr<Node>& later) {
    const std::shared_ptr<Node> first = earlier.lock();
    return !first || first->released || are_twins(*first, *later);
  };
  require(std::equal(nodes_.begin(), nodes_.end(), again.nodes.begin(), again.nodes.end(), is_twin),
          "its checkpointed block ran other ops the second time");
  require(reads_the_same(inputs_, again.inputs),
          "its checkpointed block read other tensors the second time; capture them by value");
  require(again.fingerprint == fingerprint_,
          "its checkpointed block gave another result the second time; capture by value, and use "
          "nn::checkpoint for a block with dropout modules");
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const std::shared_ptr<Node> first = nodes_[i].lock();
    if (!first || first->released) continue;
    for (std::size_t k = 0; k < first->saved.size(); ++k) {
      Saved& saved = first->saved[k];
      if (!saved.dropped) continue;
      saved.values = alias(again.nodes[i]->saved[k].values);
      saved.version = again.nodes[i]->saved[k].version;
      saved.dropped = false;
    }
  }
}

Tensor checkpoint(std::function<Tensor()> block, Where where) {
  if (!block) {
    const Frame frame("checkpoint", where);
    fail("the block is empty");
  }
  // Inside another checkpointed block, the outer one takes care of everything.
  if (!modes().recording || modes().capture != nullptr) return block();
  Capture capture;
  Tensor result = run_captured(block, capture, where);
  const auto recomputation = std::make_shared<Recomputation>(std::move(block), capture);
  for (const std::shared_ptr<Node>& node : capture.nodes) {
    for (Saved& saved : node->saved) {
      if (!saved.values.defined() || !capture.made(saved.values)) continue;
      saved.values = {};
      saved.dropped = true;
      node->recomputation = recomputation;
    }
  }
  return result;
}

}  // namespace reel
