#include "cpu/threads/cpu_quota.hpp"

#include <map>

#include "io/scratch.hpp"

namespace reel::test {
namespace {

using detail::host::cpu_quota;

/// The quota of a process whose machine has these files, or 0 for none.
Dim quota_with(const std::map<std::string, std::string>& files) {
  const Scratch root;
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.folder + path).parent_path());
    std::ofstream(root.folder + path) << text;
  }
  return cpu_quota(root.folder).value_or(0);
}

TEST_CASE("the quota in cgroup v2 is the least of a group's and those around it, rounded up") {
  const auto quota = [](const char* own, const char* outer) {
    return quota_with({{"/proc/self/cgroup", "0::/pods/a:b\n"},
                       {"/proc/self/mountinfo",
                        "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                        "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"},
                       {"/sys/fs/cgroup/pods/a:b/cpu.max", own},
                       {"/sys/fs/cgroup/pods/cpu.max", outer},
                       {"/sys/fs/cgroup/other/cpu.max", "1000 100000\n"}});
  };
  CHECK(quota("max 100000\n", "max 100000\n") == 0);
  CHECK(quota("250000 100000\n", "max 100000\n") == 3);
  CHECK(quota("10000 100000\n", "800000 100000\n") == 1);
  CHECK(quota("800000 100000\n", "100000 50000\n") == 2);
  CHECK(quota("", "100000 0\n") == 0);
}

TEST_CASE("a container sees its own group at the top of the mount, in cgroup v1 too") {
  CHECK(quota_with({{"/proc/self/cgroup", "0::/\n"},
                    {"/proc/self/mountinfo", "30 25 0:26 / /cg ro - cgroup2 cgroup rw\n"},
                    {"/cg/cpu.max", "400000 100000\n"}}) == 4);
  const auto quota = [](const std::string& group, const char* time) {
    return quota_with(
        {{"/proc/self/cgroup", "4:cpuset:/x\n3:cpu,cpuacct:" + group + "\n0::/\n"},
         {"/proc/self/mountinfo",
          "31 25 0:27 /docker/1 /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
          "32 25 0:28 /docker/1 /cg/cpu ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"},
         {"/cg/cpu/cpu.cfs_quota_us", time},
         {"/cg/cpu/cpu.cfs_period_us", "100000\n"},
         {"/cg/cpu/job/cpu.cfs_quota_us", "200000\n"},
         {"/cg/cpu/job/cpu.cfs_period_us", "100000\n"}});
  };
  CHECK(quota("/docker/1", "-1\n") == 0);
  CHECK(quota("/docker/1", "600000\n") == 6);
  CHECK(quota("/docker/1/job", "600000\n") == 2);
  CHECK(quota_with({}) == 0);
}

TEST_CASE("the quota cuts the default thread count, and not one that was chosen") {
  using detail::host::default_threads;
  const Dim unlimited = default_threads(std::nullopt);
  CHECK(default_threads(unlimited + 1) == unlimited);
  const bool was_chosen = std::getenv("OMP_NUM_THREADS") != nullptr;
  CHECK(default_threads(1) == (was_chosen ? unlimited : 1));
  setenv("OMP_NUM_THREADS", "any", 0);
  CHECK(default_threads(1) == unlimited);
  if (!was_chosen) unsetenv("OMP_NUM_THREADS");
}

}  // namespace
}  // namespace reel::test
