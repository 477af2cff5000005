#include "cpu/threads/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <exception>
#include <vector>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "cpu/paths.hpp"
#include "cpu/threads/cpu_quota.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/pieces.hpp"
#include "cpu/threads/team_size.hpp"
#include "reel/modes.hpp"
#include "reel/runtime.hpp"

namespace reel {
namespace {

constexpr Dim most_threads = 4096;

thread_local constinit detail::host::TeamSize team_size;

std::atomic<Dim>& thread_setting() {
  return detail::per_process([] { return std::atomic<Dim>(detail::host::default_threads()); });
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

/// A thread's OpenMP team is lost in the child of a fork.
enum class Team { not_started, started, lost };
thread_local Team own_team = Team::not_started;

// In the child of a fork, GCC's OpenMP would wait for ever for the workers that it had in the
// parent. LLVM's starts new ones.
#ifndef KMP_VERSION_MAJOR
[[maybe_unused]] const int team_fork_handler = pthread_atfork(nullptr, nullptr, [] {
  if (own_team == Team::started) own_team = Team::lost;
});
#endif

/// Each thread has a queue of consecutive tasks. The next op gives it the same part of a tensor,
/// which is then still in its cache.
struct alignas(64) TaskQueue {
  std::atomic<Dim> next;
  Dim end;
};

/// Returns how long the calling thread worked, which leaves out its waits at both ends.
double run_on_team(Dim count, int team, FunctionRef<void(Dim)> body) {
  std::vector<TaskQueue> queues(static_cast<std::size_t>(team));
  for (int i = 0; i < team; ++i) {
    queues[i].next.store(count * i / team, std::memory_order_relaxed);
    queues[i].end = count * (i + 1) / team;
  }
  std::exception_ptr failure;
  std::atomic<bool> has_failed{false};
  double worked = 0;
  // A worker keeps the mode that it was started in, and the host may have changed its own since.
  const FloatingPointMode callers_mode;
  own_team = Team::started;
#pragma omp parallel num_threads(team)
  {
    const int member = omp_get_thread_num();
    const FloatingPointMode own_mode;
    if (member != 0) callers_mode.apply();
    try {
      const double start = omp_get_wtime();
      const ModeGuard inside(in_task, true);
      // After its own queue, a thread helps with the others'.
      for (int i = 0; i < team; ++i) {
        TaskQueue& queue = queues[(member + i) % team];
        for (Dim task = 0;
             (task = queue.next.fetch_add(1, std::memory_order_relaxed)) < queue.end;) {
          body(task);
        }
      }
      if (member == 0) worked = omp_get_wtime() - start;
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
    if (member != 0) own_mode.apply();
  }
  if (failure) std::rethrow_exception(failure);
  return worked;
}

}  // namespace

Dim available_threads() { return in_task || own_team == Team::lost ? 1 : threads(); }

void parallel_for(Dim count, FunctionRef<void(Dim)> body) {
  if (!in_task) most_pieces() = std::max(most_pieces(), count);
  if (count > 1 && available_threads() > 1) {
    const double start = omp_get_wtime();
    // Even few tasks get the whole team, as OpenMP ends the threads that a smaller one leaves out.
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

}  // namespace detail::host
}  // namespace reel
