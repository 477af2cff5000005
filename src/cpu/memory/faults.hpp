#pragma once

#include "reel/shape.hpp"

namespace reel::detail::host {

/// Tests call this. The n-th allocation from now, on any thread, fails as if memory had run out.
/// With 0, none does. Returns how far off the failure asked for earlier still was.
Dim fail_allocation(Dim n);

}  // namespace reel::detail::host
