#include "autograd/modes.hpp"

namespace reel {

NoGrad::NoGrad() : ModeGuard(detail::modes().recording, false) {}
NoFusion::NoFusion() : ModeGuard(detail::modes().fusion, false) {}
DetectAnomalies::DetectAnomalies() : ModeGuard(detail::modes().anomalies, true) {}
MixedPrecision::MixedPrecision(Precision precision)
    : ModeGuard(detail::modes().bf16_products, precision == Precision::bf16) {}

}  // namespace reel
