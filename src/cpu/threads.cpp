#include "cpu/threads.hpp"

#include <omp.h>

#include <atomic>
#include <exception>
#include <vector>

#include "core/require.hpp"
#include "cpu/paths.hpp"
#include "cpu/team_size.hpp"
#include "reel/modes.hpp"
#include "reel/runtime.hpp"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace reel {
namespace {

constexpr Dim most_threads = 4096;

thread_local detail::host::TeamSize team_size;

std::atomic<Dim>& thread_setting() {
  static std::atomic<Dim> count{omp_get_max_threads()};
  return count;
}

}  // namespace

Dim threads() { return thread_setting().load(std::memory_order_relaxed); }

void set_threads(Dim count, Where where) {
  const Frame frame("set_threads", where);
  detail::require(count >= 1 && count <= most_threads, "the count must be from 1 to {}, not {}",
                  most_threads, count);
  thread_setting() = count;
  team_size = detail::host::TeamSize();
}

namespace detail::host {
namespace {

thread_local bool in_task = false;

/// One thread's consecutive tasks. The next op gives it the same part of a tensor, which is then
/// still in its cache.
struct alignas(64) Share {
  std::atomic<Dim> next;
  Dim end;
};

/// Returns how long the calling thread worked, which leaves out its waits at both ends.
double run_on_team(Dim count, int team, FunctionRef<void(Dim)> body) {
  std::vector<Share> shares(static_cast<std::size_t>(team));
  for (int i = 0; i < team; ++i) {
    shares[i].next.store(count * i / team, std::memory_order_relaxed);
    shares[i].end = count * (i + 1) / team;
  }
  std::exception_ptr failure;
  double worked = 0;
#pragma omp parallel num_threads(team)
  try {
    const double start = omp_get_wtime();
    const ModeGuard inside(in_task, true);
    // After its own share, a thread helps with the others'.
    for (int i = 0; i < team; ++i) {
      Share& share = shares[(omp_get_thread_num() + i) % team];
      for (Dim task = 0; (task = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        body(task);
      }
    }
    if (omp_get_thread_num() == 0) worked = omp_get_wtime() - start;
  } catch (...) {
#pragma omp critical(reel_task_failure)
    failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
  return worked;
}

}  // namespace

Dim available_threads() { return in_task ? 1 : threads(); }

void parallel_for(Dim count, FunctionRef<void(Dim)> body) {
  if (count > 1 && available_threads() > 1) {
    const double start = omp_get_wtime();
    // The whole team even for few tasks: OpenMP ends the threads that a smaller one leaves out.
    if (const Dim team = team_size.choose(threads(), start); team > 1) {
      ++times_taken(Path::threaded);
      const double worked = run_on_team(count, static_cast<int>(team), body);
      const double now = omp_get_wtime();
      return team_size.observe(worked, now - start - worked, now);
    }
  }
  const ModeGuard inside(in_task, true);
  for (Dim task = 0; task < count; ++task) body(task);
}

#ifdef __SSE__
FlushSubnormals::FlushSubnormals() : previous_(_MM_GET_FLUSH_ZERO_MODE()) {
  if (previous_ != _MM_FLUSH_ZERO_ON) _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
}
FlushSubnormals::~FlushSubnormals() {
  if (previous_ != _MM_FLUSH_ZERO_ON) _MM_SET_FLUSH_ZERO_MODE(previous_);
}
#else
FlushSubnormals::FlushSubnormals() = default;
FlushSubnormals::~FlushSubnormals() = default;
#endif

}  // namespace detail::host
}  // namespace reel
