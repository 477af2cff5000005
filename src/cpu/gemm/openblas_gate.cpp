#include "cpu/gemm/openblas_gate.hpp"

#include <cblas.h>
#include <omp.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/lifetime.hpp"

// OpenBLAS exports its buffers' allocator, but declares it in no header.
extern "C" {
[[gnu::weak]] void* blas_memory_alloc(int position);
[[gnu::weak]] void blas_memory_free(void* buffer);
}

namespace reel::detail::host {
namespace {

/// Says how many callers OpenBLAS can take at once. Its table has two buffers for each thread that
/// it was built for, and at least 50. Its own threads may hold half, and past the end it crashes.
Dim most_blas_callers() {
  // This build gives wrong products when two threads are in it.
  if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) return 1;
  const char* setting = std::strstr(openblas_get_config(), "MAX_THREADS=");
  const Dim built_for =
      setting != nullptr ? std::strtol(std::strchr(setting, '=') + 1, nullptr, 10) : 0;
  return std::max<Dim>(built_for, 25);
}

bool has_space_for_buffer() {
  void* trial =
      mmap(nullptr, blas_buffer_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, blas_buffer_bytes) == 0;
}

/// The gate lets no more threads into OpenBLAS than it has buffers, so that it never has to find
/// one.
class BlasGate {
 public:
  bool enter() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return !is_closed_ && (inside_ < buffers_ || buffers_ != most_); });
      if (inside_ < buffers_) break;
      if (!add_buffer(lock)) return false;
    }
    // The pthread build has one setting for the whole process, which the host may have changed.
    if (openblas_get_parallel() == OPENBLAS_THREAD && openblas_get_num_threads() != 1) {
      openblas_set_num_threads(1);
    }
    ++inside_;
    return true;
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    --inside_;
    is_closed_ ? changed_.notify_all() : changed_.notify_one();
  }

  /// A thread inside may hold OpenBLAS's own lock, which the child of a fork could never take.
  void before_fork() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !is_closed_; });
    drain(lock);
    static_cast<void>(lock.release());
  }

  void after_fork(bool is_child) {
    // The threads that were waiting do not exist in the child.
    if (is_child) std::construct_at(&changed_);
    changed_.notify_all();
    mutex_.unlock();
  }

 private:
  /// Returns with nobody inside, and the lock held.
  void drain(std::unique_lock<std::mutex>& lock) {
    is_closed_ = true;
    changed_.wait(lock, [&] { return inside_ == 0; });
    is_closed_ = false;
    changed_.notify_all();
  }

  /// Returns whether there is any buffer afterwards.
  bool add_buffer(std::unique_lock<std::mutex>& lock) {
    std::vector<void*> held(static_cast<std::size_t>(buffers_ + 1));
    drain(lock);
    if (!has_space_for_buffer()) {
      if (buffers_ > 0) most_ = buffers_;
      return buffers_ > 0;
    }
    // Only holding them all at once makes OpenBLAS map the new one now, while there is space.
    if (blas_memory_alloc != nullptr && blas_memory_free != nullptr) {
      for (void*& buffer : held) buffer = blas_memory_alloc(0);
      for (void* buffer : held) blas_memory_free(buffer);
    }
    if (++buffers_ == 1) most_ = most_blas_callers();
    return true;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Dim inside_ = 0;
  Dim buffers_ = 0;
  Dim most_ = 1;
  bool is_closed_ = false;
};

BlasGate& blas_gate() {
  return per_process([] { return BlasGate(); });
}

[[maybe_unused]] const int blas_fork_handlers =
    pthread_atfork([] { blas_gate().before_fork(); }, [] { blas_gate().after_fork(false); },
                   [] { blas_gate().after_fork(true); });

/// The count is 0 if the variable is not set.
long count_in_variable(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::max(std::strtol(text, nullptr, 10), 0L) : 0;
}

}  // namespace

BlasPermit::BlasPermit() : is_granted_(blas_gate().enter()) {
  // Which of OpenBLAS's three builds was loaded is known only at run time.
  if (openblas_get_parallel() == OPENBLAS_OPENMP) {
    omp_threads_ = omp_get_max_threads();
    omp_set_num_threads(1);
  }
}

BlasPermit::~BlasPermit() {
  if (omp_threads_ > 0) omp_set_num_threads(omp_threads_);
  if (is_granted_) blas_gate().leave();
}

/// This stands in for the function by which a shared OpenBLAS reads OPENBLAS_NUM_THREADS. Its
/// pthread build starts that many threads as it is loaded, before any other code of ours can run.
/// Each retries its buffer for ever, and exit waits for them. So under a limit on memory, this asks
/// for no more than fit in a quarter of it.
extern "C" [[gnu::weak, gnu::visibility("default")]] int openblas_num_threads_env() {
  constexpr long any_number = 1 << 20;
  long count = 0;
  for (const char* name : {"OPENBLAS_NUM_THREADS", "OPENBLAS_DEFAULT_NUM_THREADS",
                           "GOTO_NUM_THREADS", "OMP_NUM_THREADS"}) {
    if (count == 0) count = std::min(count_in_variable(name), any_number);
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const auto fitting = static_cast<long>(1 + limit.rlim_cur / 4 / blas_buffer_bytes);
    count = std::min(count > 0 ? count : any_number, fitting);
  }
  return static_cast<int>(count);
}

}  // namespace reel::detail::host
