#include "cpu/memory/allocator.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <memory>
#include <mutex>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "core/system_error.hpp"
#include "core/view.hpp"
#include "cpu/memory/faults.hpp"
#include "cpu/memory/pool.hpp"
#include "reel/runtime.hpp"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define REEL_ADDRESS_SANITIZER
#endif
#endif

namespace reel {
namespace detail::host {
namespace {

constexpr Dim cache_line = 64;
constexpr Dim least_cache_limit = Dim{64} << 20;
constexpr Dim largest_block = Dim{1} << 60;

#if defined(__SANITIZE_ADDRESS__) || defined(REEL_ADDRESS_SANITIZER)
// The sanitizer sees the bounds of the C library's blocks alone.
constexpr Dim least_pooled = std::numeric_limits<Dim>::max();
#else
constexpr Dim least_pooled = 4096;
#endif

std::atomic<Dim> live{0};
std::atomic<Dim> peak{0};
std::atomic<Dim> limit{0};
std::atomic<Dim> until_failure{0};

constinit std::mutex pool_mutex;
const HeldAcrossFork<pool_mutex> pool_mutex_across_fork;

Pool& shared_pool() {
  return per_process([] { return Pool(); });
}

bool is_to_fail() {
  Dim left = until_failure.load(std::memory_order_relaxed);
  while (left > 0 && !until_failure.compare_exchange_weak(left, left - 1)) {
  }
  return left == 1;
}

[[noreturn, gnu::cold]] void run_out(Dim bytes) {
  fail_in_system(fmt::format("out of memory: the system refused {} more bytes, with {} in use",
                             bytes, live.load()));
}

std::byte* obtain(Dim bytes) {
  if (bytes > largest_block || is_to_fail()) return nullptr;
  if (bytes < least_pooled) {
    return static_cast<std::byte*>(std::malloc(static_cast<std::size_t>(std::max<Dim>(bytes, 1))));
  }
  const std::lock_guard lock(pool_mutex);
  return shared_pool().take(round_up(bytes, cache_line));
}

void require_within_limit(Dim bytes, Dim in_use) {
  const Dim most = limit.load(std::memory_order_relaxed);
  if (most == 0 || bytes <= most - in_use) return;
  fail_in_system(
      fmt::format("out of memory: {} more bytes, with {} in use, would pass the limit of {}", bytes,
                  in_use, most));
}

Dim most_cached() {
  const Dim usual = std::max(least_cache_limit, peak.load(std::memory_order_relaxed));
  const Dim most = limit.load(std::memory_order_relaxed);
  return most == 0 ? usual : std::clamp<Dim>(most - live.load(std::memory_order_relaxed), 1, usual);
}

}  // namespace

Dim fail_allocation(Dim n) { return until_failure.exchange(n); }

std::byte* allocate(Dim bytes) {
  require_within_limit(bytes, live.load(std::memory_order_relaxed));
  std::byte* data = obtain(bytes);
  if (data == nullptr) run_out(bytes);
  const Dim before = live.fetch_add(bytes, std::memory_order_relaxed);
  try {
    // Another thread may have reached the limit meanwhile.
    require_within_limit(bytes, before);
  } catch (...) {
    release(data, bytes);
    throw;
  }
  Dim seen = peak.load(std::memory_order_relaxed);
  while (seen < before + bytes &&
         !peak.compare_exchange_weak(seen, before + bytes, std::memory_order_relaxed)) {
  }
  return data;
}

void release(std::byte* data, Dim bytes) noexcept {
  live.fetch_sub(bytes, std::memory_order_relaxed);
  if (bytes < least_pooled) return std::free(data);
  const std::lock_guard lock(pool_mutex);
  try {
    shared_pool().give(data, round_up(bytes, cache_line));
    shared_pool().trim(most_cached());
  } catch (const std::bad_alloc&) {
    // With no memory left even to note the free block, losing the block is better than aborting.
  }
}

std::byte* workspace_bytes(Workspace which, Dim bytes) {
  struct Block {
    std::unique_ptr<void, decltype(&std::free)> data{nullptr, std::free};
    Dim bytes = 0;
  };
  auto& blocks =
      per_thread([] { return std::array<Block, static_cast<std::size_t>(Workspace::count)>(); });
  Block& block = blocks[static_cast<std::size_t>(which)];
  if (block.bytes < bytes) {
    void* data =
        std::aligned_alloc(cache_line, static_cast<std::size_t>(round_up(bytes, cache_line)));
    if (data == nullptr) run_out(bytes);
    block.data.reset(data);
    block.bytes = bytes;
  }
  return static_cast<std::byte*>(block.data.get());
}

}  // namespace detail::host

using namespace detail::host;

MemoryStats memory_stats() {
  const std::lock_guard lock(pool_mutex);
  return {live, peak, shared_pool().cached()};
}

Dim memory_limit() { return limit; }

void set_memory_limit(Dim bytes, Where where) {
  const Frame frame("set_memory_limit", where);
  detail::require(bytes >= 0, "the limit must be a number of bytes, or 0 for none, not {}", bytes);
  limit = bytes;
  const std::lock_guard lock(pool_mutex);
  shared_pool().trim(most_cached());
}

void release_cached_memory() {
  const std::lock_guard lock(pool_mutex);
  shared_pool().trim(0);
  peak = live.load();
}

}  // namespace reel
