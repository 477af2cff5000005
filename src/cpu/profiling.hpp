#pragma once

#include <initializer_list>

#include "core/fused_kernels.hpp"
#include "core/timeline.hpp"
#include "cpu/attention/plan.hpp"

// The kernels report their work to a profiler through these. With none recording, nothing is
// counted.
namespace reel::detail::host {

/// A view that is both read and written is listed twice.
inline void report_work(std::initializer_list<const View*> views, double flops = 0) {
  if (Timeline::current() == nullptr) return;
  double bytes = 0;
  for (const View* view : views) {
    Dim size = view->present ? 1 : 0;
    for (Dim axis = 0; axis < view->shape.size(); ++axis) {
      if (view->strides[axis] != 0) size *= view->shape[axis];
    }
    bytes += static_cast<double>(size_of(view->dtype, size));
  }
  Timeline::current()->add_work(flops, bytes);
}

inline double product_flops(const View& left, const View& out) {
  if (Timeline::current() == nullptr) return 0;
  return 2 * static_cast<double>(left.shape[-1]) * static_cast<double>(out.shape.numel());
}

/// Counts so many products over the keys' width and the values', on the scores that causality and
/// the window leave.
inline double attention_flops(const AttentionCall& call, Dim over_keys, Dim over_values) {
  if (Timeline::current() == nullptr) return 0;
  const AttentionPlan plan(call);
  Dim scores = 0;
  for (Dim index = 0; index < plan.sequences; ++index) {
    const Sequence sequence = plan.sequence(index);
    for (Dim query = 0; query < sequence.queries; ++query) {
      scores += std::max<Dim>(sequence.keys_seen_by({query, query + 1}).size(), 0);
    }
  }
  return 2 * static_cast<double>(scores * plan.heads) *
         static_cast<double>(over_keys * plan.key_width + over_values * plan.value_width);
}

}  // namespace reel::detail::host
