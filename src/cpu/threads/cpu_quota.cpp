#include "cpu/threads/cpu_quota.hpp"

#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/view.hpp"

namespace reel::detail::host {
namespace {

bool lists_cpu(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

/// Returns the process's group in version 2's hierarchy, or in that of version 1 which limits the
/// CPU.
std::optional<std::string> own_cgroup(const std::string& root, bool is_v2) {
  std::ifstream file(root + "/proc/self/cgroup");
  // Each line is "id:controllers:group".
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (is_v2 ? controllers.empty() : lists_cpu(controllers)) return group;
  }
  return std::nullopt;
}

/// With no limit, the time is "max" in version 2 and -1 in version 1.
std::optional<Dim> quota_of_cgroup(const std::string& folder, bool is_v2) {
  Dim time = 0;
  Dim period = 0;
  if (is_v2) {
    std::ifstream(folder + "/cpu.max") >> time >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> time;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (time <= 0 || period <= 0) return std::nullopt;
  return ceil_div(time, period);
}

}  // namespace

std::optional<Dim> cpu_quota(const std::string& root) {
  std::optional<Dim> least;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // Each line is "id parent device top place options... - type source options".
    std::istringstream fields(line);
    std::string skipped, top, place, type, options;
    fields >> skipped >> skipped >> skipped >> top >> place;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && !(type == "cgroup" && lists_cpu(options))) continue;
    const std::optional<std::string> group = own_cgroup(root, is_v2);
    if (!group) continue;

    // A container sees only the part of the hierarchy from `top` down.
    if (top == "/") top.clear();
    std::string below = group->starts_with(top + "/") ? group->substr(top.size()) : "";
    place.insert(0, root);
    // The limit of each enclosing group holds too.
    for (;; below.erase(below.rfind('/'))) {
      if (const auto quota = quota_of_cgroup(place + below, is_v2)) {
        least = std::min(*quota, least.value_or(*quota));
      }
      if (below.empty()) break;
    }
  }
  return least;
}

Dim default_threads(std::optional<Dim> quota) {
  const Dim count = omp_get_max_threads();
  const bool is_chosen = std::getenv("OMP_NUM_THREADS") != nullptr || count != omp_get_num_procs();
  return is_chosen ? count : std::min(count, quota.value_or(count));
}

}  // namespace reel::detail::host
