#include "reel/optim/optimizer.hpp"

#include <cmath>
#include <deque>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "autograd/gradient_store.hpp"
#include "core/layout.hpp"
#include "core/require.hpp"
#include "optim/rules.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"

namespace reel::optim {

using namespace detail;

namespace {

void require_trainable(const NamedTensor& entry) {
  const Tensor& x = entry.tensor;
  require(is_floating(x.dtype()), "the parameter '{}' must be floating, not {}", entry.name,
          x.dtype());
  require(!is_storage_only(x.dtype()) || impl(x).frozen,
          "the parameter '{}' is {}, which is for storage; train it in f32", entry.name, x.dtype());
  require(!repeats_elements(x.shape(), x.strides()),
          "the parameter '{}' is an expanded view, which cannot be written to; clone it",
          entry.name);
}

/// Names the first of the slots whose gradient is to blame, if one is.
void require_finite(const Gradients& gradients, const auto& slots) {
  const auto length = norm(gradients).item<double>();
  if (std::isfinite(length)) return;
  for (const auto* slot : slots) {
    const Tensor& gradient = GradientStore::unscaled(gradients, slot->parameter);
    require(all(is_finite(gradient)).item<bool>(),
            "the gradient of '{}' is not finite, so nothing was updated; DetectAnomalies finds "
            "the op to blame",
            slot->name);
  }
  refuse("the gradients' norm, {}, is not finite, so nothing was updated", length);
}

}  // namespace

Tensor Optimizer::Update::full_gradient(double weight_decay) const {
  const Tensor own = scaled(unscaled_gradient, scale);
  return weight_decay == 0 ? own : own + weight_decay * parameter;
}

Optimizer::Optimizer(Optimizer&& other) noexcept { *this = std::move(other); }

Optimizer& Optimizer::operator=(Optimizer&& other) noexcept {
  slots_ = std::move(other.slots_);
  buffer_names_ = std::move(other.buffer_names_);
  is_moved_from_ = other.is_moved_from_;
  other.is_moved_from_ = true;
  return *this;
}

void Optimizer::add_group(const NamedTensors& parameters, const std::vector<std::string>& buffers) {
  const std::size_t group = buffer_names_.size();
  std::unordered_map<const TensorImpl*, std::size_t> group_of;
  std::unordered_set<std::string> names;
  for (const Slot& slot : slots_) {
    group_of.emplace(&impl(slot.parameter), slot.group);
    names.insert(slot.name);
  }

  std::vector<Slot> slots = slots_;
  for (const NamedTensor& entry : parameters) {
    require_trainable(entry);
    const auto [found, is_new] = group_of.emplace(&impl(entry.tensor), group);
    require(found->second == group, "the parameter '{}' is in both group {} and group {}",
            entry.name, found->second, group);
    if (!is_new) continue;
    // Names are relative to a module, so groups made from two modules may both have a "weight".
    std::string name = entry.name;
    while (!names.insert(name).second) name = fmt::format("group{}.{}", group, name);
    slots.push_back({std::move(name), entry.tensor, group});
  }
  buffer_names_.push_back(buffers);
  slots_ = std::move(slots);
}

Tensor Optimizer::new_buffer(std::size_t /*group*/, std::size_t /*index*/,
                             const Tensor& parameter) const {
  return zeros_like(parameter);
}

// State is made on first use, so that a frozen parameter costs no memory.
void Optimizer::allocate(Slot& slot) const {
  if (slot.steps.defined()) return;
  slot.buffers.resize(buffer_names_[slot.group].size());
  for (std::size_t i = 0; i < slot.buffers.size(); ++i) {
    slot.buffers[i] = new_buffer(slot.group, i, slot.parameter);
  }
  slot.steps = zeros({}, {.dtype = DType::i64});
}

void Optimizer::step(const Gradients& gradients, double rate_factor, Where where) {
  const Frame frame("step", where);
  const NoGrad no_grad;
  require(!is_moved_from_, "this optimizer has been moved from");
  require_non_negative("rate_factor", rate_factor);

  std::vector<Slot*> moving;
  bool any_known = false;
  for (Slot& slot : slots_) {
    if (impl(slot.parameter).frozen) continue;
    any_known = any_known || GradientStore::knows(gradients, slot.parameter);
    if (gradients.contains(slot.parameter)) moving.push_back(&slot);
  }
  require(any_known,
          "none of the {} gradients is for one of this optimizer's {} parameters: they are "
          "frozen, or backward was given others",
          gradients.size(), slots_.size());
  require_finite(gradients, moving);
  for (Slot* slot : moving) {
    allocate(*slot);
    const Dim count = slot->steps.item<Dim>();
    require(count >= 0, "the step count of '{}' is negative", slot->name);
    require(count < std::numeric_limits<Dim>::max(), "the step count of '{}' is too large",
            slot->name);
  }

  // All that may fail comes before any write that could not be undone.
  std::vector<Update> risky;
  std::vector<Update> safe;
  std::deque<Tensor> held;
  std::vector<Dim> counts;
  for (const Slot* slot : moving) {
    const Tensor& x = slot->parameter;
    const Tensor& gradient = GradientStore::unscaled(gradients, x);
    const Tensor& scale = GradientStore::scale(gradients);
    const Dim count = counts.emplace_back(slot->steps.item<Dim>() + 1);
    if (cannot_fail(x)) {
      safe.push_back({slot->group, x, held.emplace_back(contiguous(gradient)),
                      held.emplace_back(scale.defined() ? to_device(scale, x.device()) : scale),
                      slot->buffers, count, rate_factor});
    } else {
      risky.push_back({slot->group, x, gradient, scale, slot->buffers, count, rate_factor});
    }
  }
  apply_or_undo(risky, safe);
  for (std::size_t i = 0; i < moving.size(); ++i) {
    backend(moving[i]->steps).fill(counts[i], view(moving[i]->steps));
    mark_written(moving[i]->steps);
  }
}

void Optimizer::apply_or_undo(const std::vector<Update>& risky,
                              const std::vector<Update>& safe) const {
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const Update& update : risky) {
    copies.emplace_back(update.parameter, clone(update.parameter));
    for (const Tensor& buffer : update.buffers) {
      if (buffer.defined()) copies.emplace_back(buffer, clone(buffer));
    }
  }
  try {
    apply_all(risky);
    apply_all(safe);
  } catch (...) {
    for (const auto& [x, copy] : copies) backend(x).copy(view(copy), view(x));
    throw;
  }
}

void Optimizer::apply_all(const std::vector<Update>& updates) const {
  for (const Update& update : updates) apply(update);
}

NamedTensors Optimizer::state() {
  // An empty state would give a checkpoint that cannot resume.
  require(!is_moved_from_, "this optimizer has been moved from");
  NamedTensors state;
  for (Slot& slot : slots_) {
    if (impl(slot.parameter).frozen) continue;
    allocate(slot);
    state.add({slot.name + ".step", slot.steps});
    for (std::size_t i = 0; i < slot.buffers.size(); ++i) {
      if (!slot.buffers[i].defined()) continue;
      state.add({slot.name + "." + buffer_names_[slot.group][i], slot.buffers[i]});
    }
  }
  return state;
}

}  // namespace reel::optim
