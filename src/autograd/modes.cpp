#include "autograd/modes.hpp"

namespace reel {

NoGrad::NoGrad() : ModeGuard(detail::modes().recording, false) {}
NoFusion::NoFusion() : ModeGuard(detail::modes().fusion, false) {}
DetectAnomalies::DetectAnomalies() : ModeGuard(detail::modes().anomalies, true) {}

}  // namespace reel
