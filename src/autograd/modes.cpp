#include "autograd/modes.hpp"

#include "reel/runtime.hpp"

namespace reel {

NoGrad::NoGrad() : ModeGuard(detail::modes().recording, false) {}
NoFusion::NoFusion() : ModeGuard(detail::modes().fusion, false) {}
DetectAnomalies::DetectAnomalies() : ModeGuard(detail::modes().anomalies, true) {}
BatchInvariant::BatchInvariant() : ModeGuard(detail::modes().batch_invariant, true) {}
ExactProducts::ExactProducts() : ModeGuard(detail::modes().exact_products, true) {}
// Without bf16 products the mode stays off, so that nothing can choose another method by it.
MixedPrecision::MixedPrecision(Precision precision)
    : ModeGuard(detail::modes().bf16_products,
                precision == Precision::bf16 && cpu_info().bf16_products) {}

}  // namespace reel
