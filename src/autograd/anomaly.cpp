#include "autograd/anomaly.hpp"

#include <algorithm>
#include <limits>

#include "autograd/checkpoint.hpp"
#include "autograd/modes.hpp"
#include "core/require.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"

namespace reel::detail {
namespace {

enum class Anomaly { nan, infinity, negative_infinity };

constexpr std::initializer_list<Anomaly> anomalies = {Anomaly::nan, Anomaly::infinity,
                                                      Anomaly::negative_infinity};

const char* name_of(Anomaly anomaly) {
  if (anomaly == Anomaly::nan) return "a NaN";
  return anomaly == Anomaly::infinity ? "an infinity" : "a negative infinity";
}

bool holds(std::span<const Tensor> tensors, Anomaly anomaly) {
  const ModeGuard unchecked(modes().anomalies, false);
  // These ops are no part of a checkpointed block, whose second run may be unchecked.
  const CaptureGuard unwatched(nullptr);
  const double infinity = std::numeric_limits<double>::infinity();
  return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& x) {
    if (!x.defined() || !is_floating(x.dtype()) || is_storage_only(x.dtype())) return false;
    if (anomaly == Anomaly::nan) return any(is_nan(x)).item<bool>();
    return any(x == (anomaly == Anomaly::infinity ? infinity : -infinity)).item<bool>();
  });
}

}  // namespace

void check_forward(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  for (const Anomaly anomaly : anomalies) {
    if (!holds(outputs, anomaly)) continue;
    const bool was_given = holds(inputs, anomaly);
    if (was_given && anomaly == Anomaly::negative_infinity) continue;
    refuse("the result holds {}{}", name_of(anomaly), was_given ? ", as an input already did" : "");
  }
}

void check_gradient(const Tensor& gradient, std::size_t input) {
  for (const Anomaly anomaly : anomalies) {
    require(!holds({&gradient, 1}, anomaly), "the gradient of input {} holds {}", input,
            name_of(anomaly));
  }
}

}  // namespace reel::detail
