// What a host may do with its threads: set their modes, keep them small, have many, and fork.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <latch>
#include <thread>

#include "cpu/gemm/openblas_gate.hpp"
#include "cpu/threads/parallel.hpp"
#include "io/scratch.hpp"
#include "reliability/trainee.hpp"
#include "support/sanitized.hpp"
#include "support/settings.hpp"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace reel::test {
namespace {

bool squares_rightly(Dim size, DType dtype) {
  const Tensor x = ones({size, size}, {.dtype = dtype});
  return all(matmul(x, x) == size).item<bool>();
}

/// Two tasks, on two threads: the first to start waits for the other.
void on_two_threads(const std::function<void(Dim)>& task) {
  std::latch both(2);
  detail::host::parallel_for(2, [&](Dim index) {
    both.arrive_and_wait();
    task(index);
  });
}

TEST_CASE("each thread of an op takes the floating-point mode that its caller has now") {
  const UseSettings settings({.threads = 2});
  std::vector<std::function<void()>> changes{[] { std::fesetround(FE_UPWARD); }};
#ifdef __SSE__
  changes.emplace_back([] { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); });
#endif
  const Tensor x = normal(Key(1), {100}) * 1e-38;
  for (const auto& change : changes) {
    std::array<Tensor, 2> before;
    std::array<Tensor, 2> changed;
    std::array<Tensor, 2> after;
    // In a thread of its own, whose mode and team end with it.
    std::thread([&] {
      const auto divide_into = [&](std::array<Tensor, 2>& results) {
        set_threads(2);
        on_two_threads([&](Dim index) { results[index] = x / 3; });
      };
      divide_into(before);
      change();
      divide_into(changed);
      std::fesetenv(FE_DFL_ENV);
      divide_into(after);
    }).join();
    for (const Dim index : {0, 1}) {
      CHECK_FALSE(same_bits(changed[index], before[index]));
      CHECK(same_bits(changed[index], changed[0]));
      CHECK(same_bits(after[index], before[index]));
    }
  }
}

TEST_CASE("training, saving and the kernels with the largest frames fit a stack of 128 KB") {
  const UseSettings settings({.threads = GENERATE(1, 2), .blas_only = GENERATE(false, true)});
  const Scratch scratch;
  const auto job = [&] {
    Trainee trainee(1, 64);
    trainee.train(0, {4, 40});
    CheckpointFolder checkpoints(scratch.folder);
    checkpoints.save(trainee.state(), {1});
    checkpoints.restore(trainee.state());
    const Tensor x = uniform(Key(1), {300, 300}, in_f64);
    NamedTensors results = trainee.values();
    results.add({"sums", sum(exp(transpose(matmul(x, x)) / 300), 0)});
    return results;
  };
  NamedTensors results;
  std::function<void()> run = [&] { results = job(); };
  pthread_attr_t small;
  pthread_attr_init(&small);
  // A sanitizer pads each frame, and keeps much of its own with a thread.
  REQUIRE(pthread_attr_setstacksize(&small, is_sanitized ? 2 << 20 : 128 << 10) == 0);
  pthread_t thread;
  const auto start = [](void* action) -> void* {
    (*static_cast<std::function<void()>*>(action))();
    return nullptr;
  };
  REQUIRE(pthread_create(&thread, &small, start, &run) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
  CHECK(same_tensors(results, job()));
}

TEST_CASE("800 threads take turns in OpenBLAS", "[blas][long]") {
  const UseSettings settings({.threads = 1});
  constexpr Dim count = 800;
  std::latch all_started(count);
  std::atomic<Dim> inside = 0;
  std::atomic<Dim> overflows = 0;
  std::atomic<Dim> right = 0;
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (Dim i = 0; i < count; ++i) {
    threads.emplace_back([&] {
      all_started.arrive_and_wait();
      // Whether real products pile up depends on the scheduler. Sleeping with a permit is sure to.
      for (int round = 0; round < 16; ++round) {
        const detail::host::BlasPermit permit;
        // Debian's OpenBLAS has this many buffers.
        overflows += ++inside > 128 ? 1 : 0;
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        --inside;
      }
      right += squares_rightly(100, DType::f64) ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(overflows == 0);
  CHECK(right == count);
}

/// Whether `work` returns true in a child process, before an alarm ends it.
bool succeeds_in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_CASE("the child of a fork computes, whatever another thread was doing", "[blas][long]") {
  const UseSettings settings({.threads = 1});
  const auto busy_work = GENERATE(
      +[] { return zeros({1024}).numel() == 1024; },
      +[] { return squares_rightly(2, DType::f64); });
  std::atomic<bool> is_over = false;
  std::thread busy([&] {
    while (!is_over) busy_work();
  });
  // A sanitizer's own allocator may be locked at a fork.
  const Dim forks = is_sanitized ? 0 : 300;
  Dim succeeded = 0;
  while (succeeded < forks && succeeds_in_child([] { return squares_rightly(40, DType::f64); })) {
    ++succeeded;
  }
  is_over = true;
  busy.join();
  CHECK(succeeded == forks);
}

TEST_CASE("the child of a fork computes after its parent has started a team") {
  const UseSettings settings({.threads = 2});
  const auto work = [] { return squares_rightly(200, DType::f32); };
  REQUIRE(count_path(Path::threaded, work) > 0);
  CHECK(succeeds_in_child(work));
  CHECK(work());
}

}  // namespace
}  // namespace reel::test
