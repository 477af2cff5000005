#pragma once

#include <optional>
#include <string>

#include "reel/shape.hpp"

namespace reel::detail::host {

/// Returns the cores' worth of time, rounded up, that this process's cgroups allow it, in version 1
/// or 2. `root` goes before each path that is read.
std::optional<Dim> cpu_quota(const std::string& root = "");

/// OpenMP's count of threads is cut to the quota unless the user or the host has chosen it.
Dim default_threads(std::optional<Dim> quota = cpu_quota());

}  // namespace reel::detail::host
