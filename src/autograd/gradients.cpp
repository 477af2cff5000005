#include "reel/gradients.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/gradient_store.hpp"
#include "autograd/modes.hpp"
#include "autograd/run.hpp"
#include "core/require.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"

namespace reel {

using namespace detail;

namespace {

/// Pays the scale that is owed and forgets the norm, as any change to single gradients must.
void settle(Gradients& gradients) {
  Access::norm(gradients) = {};
  Tensor& scale = Access::scale(gradients);
  if (!scale.defined()) return;
  auto settled = Access::entries(gradients);
  for (auto& [key, entry] : settled) {
    if (entry.gradient.defined()) entry.gradient = scaled(entry.gradient, scale);
  }
  Access::entries(gradients) = std::move(settled);
  scale = {};
}

/// If x has no entry, it gets a new one, which is last in order.
auto& entry_for(Gradients& gradients, const Tensor& x) {
  settle(gradients);
  auto& entries = Access::entries(gradients);
  auto& entry = entries[&impl(x)];
  if (!entry.owner.defined()) entry = {x, {}, std::ssize(entries)};
  return entry;
}

/// The order of their arrival, unlike that of their addresses, is the same in every run.
auto entries_in_order(const Gradients& gradients, bool with_skipped = false) {
  const auto& entries = Access::entries(gradients);
  std::vector<const std::remove_cvref_t<decltype(entries)>::mapped_type*> ordered;
  for (const auto& [key, entry] : entries) {
    if (with_skipped || entry.gradient.defined()) ordered.push_back(&entry);
  }
  std::sort(ordered.begin(), ordered.end(), [](auto a, auto b) { return a->order < b->order; });
  return ordered;
}

Dim total_version(const Gradients& gradients) {
  Dim total = 0;
  for (const auto* entry : entries_in_order(gradients)) total += version(entry->gradient);
  return total;
}

/// Multiplies every gradient by an f64 scalar, without touching one yet.
void rescale(Gradients& gradients, const Tensor& factor) {
  Tensor& norm = Access::norm(gradients);
  if (norm.defined()) norm = scaled(norm, abs(factor));
  Access::scale(gradients) = scaled(factor, Access::scale(gradients));
}

}  // namespace

Tensor detail::scaled(const Tensor& x, const Tensor& scale) {
  return scale.defined() ? x * cast(to_device(scale, x.device()), x.dtype()) : x;
}

void GradientStore::add(Gradients& gradients, const Tensor& x, Tensor gradient) {
  Tensor& total = entry_for(gradients, x).gradient;
  if (gradient.defined()) add_to(total, std::move(gradient));
}

bool GradientStore::knows(const Gradients& gradients, const Tensor& x) {
  return Access::entries(gradients).contains(&impl(x));
}

Tensor GradientStore::take(Gradients& gradients, const Tensor& x) {
  return gradients.contains(x) ? std::move(entry_for(gradients, x).gradient) : Tensor();
}

const Tensor& GradientStore::unscaled(const Gradients& gradients, const Tensor& x) {
  return Access::entries(gradients).at(&impl(x)).gradient;
}

Dim Gradients::size() const { return std::ssize(entries_in_order(*this)); }

bool Gradients::contains(const Tensor& x) const {
  const auto found = entries_.find(Access::impl(x).get());
  return found != entries_.end() && found->second.gradient.defined();
}

Tensor Gradients::operator[](const Operand& x) const {
  const Frame frame("Gradients", Access::where(x));
  const Tensor* owner = Access::tensor(x);
  require(owner != nullptr, "a gradient is found by its tensor, not by a number");
  require(
      contains(*owner),
      "there is no gradient for this tensor {}: it was frozen, skipped, unused or not asked for",
      owner->shape());
  return scaled(GradientStore::unscaled(*this, *owner), scale_);
}

void Gradients::set(const Tensor& x, const Tensor& gradient, Where where) {
  const Frame frame("Gradients", where);
  require(gradient.shape() == x.shape() && gradient.dtype() == x.dtype() &&
              gradient.device() == x.device(),
          "the gradient, {}{} on {}, must match its tensor, {}{} on {}", gradient.dtype(),
          gradient.shape(), gradient.device(), x.dtype(), x.shape(), x.device());
  Tensor values = contiguous(gradient);
  entry_for(*this, x).gradient = std::move(values);
}

Gradients& Gradients::operator+=(const Gradients& other) {
  if (this == &other) return *this *= 2;
  for (const auto* entry : entries_in_order(other, true)) {
    GradientStore::add(*this, entry->owner,
                       entry->gradient.defined() ? other[entry->owner] : Tensor());
  }
  return *this;
}

Gradients& Gradients::operator*=(double factor) {
  rescale(*this, full({}, factor, {.dtype = DType::f64}));
  return *this;
}

Tensor detail::sum_squares(const std::vector<Tensor>& parts) {
  const TensorOptions options{DType::f64, parts.empty() ? cpu() : parts.front().device()};
  Tensor total = zeros({}, options);
  const bool plain = std::all_of(parts.begin(), parts.end(), [&](const Tensor& part) {
    return part.device() == options.device && part.is_contiguous() && !is_tracked(part);
  });
  if (FusedKernels* kernels = fused(total); kernels != nullptr && plain) {
    std::vector<View> views;
    views.reserve(parts.size());
    for (const Tensor& part : parts) views.push_back(view(part));
    if (kernels->sum_squares(views, view(total))) return total;
  }
  for (const Tensor& part : parts) {
    total = total + to_device(sum(square(cast(part, DType::f64))), options.device);
  }
  return total;
}

Tensor norm(const Gradients& gradients, Where where) {
  const Frame frame("norm", where);
  const Tensor& known = Access::norm(gradients);
  if (known.defined() && Access::norm_version(gradients) == total_version(gradients)) {
    return clone(known);
  }
  std::vector<Tensor> parts;
  for (const auto* entry : entries_in_order(gradients)) parts.push_back(entry->gradient);
  return abs(scaled(sqrt(sum_squares(parts)), Access::scale(gradients)));
}

Tensor clip_norm(Gradients& gradients, double limit, Where where) {
  const Frame frame("clip_norm", where);
  require(limit > 0, "the limit must be positive, not {}", limit);
  Tensor before = norm(gradients);
  Access::norm(gradients) = before;
  Access::norm_version(gradients) = total_version(gradients);
  rescale(gradients, minimum(limit / (before + 1e-6), 1));
  return before;
}

}  // namespace reel
