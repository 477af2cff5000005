// What a program that links reel may count on.
#include <malloc.h>

#include <cfenv>
#include <csignal>
#include <thread>

#include "autograd/node.hpp"
#include "io/scratch.hpp"
#include "reliability/trainee.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

/// Wide enough for its ops to be cut into tasks.
constexpr Dim wide = 64;
const Shape large_batch{4, 40};

Tensor continuation(const nn::LanguageModel& model, nn::Cache cache, Dim seed) {
  const NoGrad no_grad;
  std::vector<Tensor> logits;
  for (const Dim length : {1, 40, 1}) {
    const Tensor ids = randint(Key(seed).fold(length), {4, length}, 0, Trainee::vocab);
    logits.push_back(model(ids, nn::Pass::inference(), {.cache = &cache}));
  }
  return concat(logits, 1);
}

TEST_CASE("threads share a model and a cache's start while another model trains and saves",
          "[threads][blas]") {
  const UseSettings settings({.threads = 2, .blas_only = GENERATE(false, true)});
  const Scratch scratch;
  const Trainee served(1, wide);
  nn::Cache prompt;
  for (const Dim length : {4, 1}) {
    const NoGrad no_grad;
    served.model(zeros({4, length}, {DType::i64}), nn::Pass::inference(), {.cache = &prompt});
  }

  const auto job = [&](Dim index, const std::string& folder) -> NamedTensors {
    if (index < 3) return {{"logits", continuation(served.model, prompt, index)}};
    if (index < 5) {
      const Gradients gradients = served.gradients(index, large_batch);
      NamedTensors named;
      for (const NamedTensor& entry : served.matrices)
        named.add({entry.name, gradients[entry.tensor]});
      return named;
    }
    Trainee trainee(2, wide);
    for (Dim step = 0; step < 2; ++step) trainee.train(step, large_batch);
    CheckpointFolder(folder).save(trainee.state(), {2});
    return trainee.values();
  };
  std::vector<NamedTensors> results(6);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Dim i = 0; i < std::ssize(results); ++i) {
    threads.emplace_back([&, i] { results[i] = job(i, scratch.folder); });
  }
  for (std::thread& thread : threads) thread.join();
  for (Dim i = 0; i < std::ssize(results); ++i)
    CHECK(same_tensors(results[i], job(i, scratch.folder)));
}

/// Trains, saves and restores, and has an op and a save fail.
void use_reel(const std::string& folder) {
  Trainee trainee(1, wide);
  trainee.train(0, large_batch);
  CheckpointFolder checkpoints(folder);
  checkpoints.save(trainee.state(), {1});
  checkpoints.restore(trainee.state());
  CHECK_REFUSED(cross_entropy(ones({1, 2}), i64({2})), "cross_entropy");
  CHECK_REFUSED(write_file("/dev/full", "x"), "No space");
}

TEST_CASE_METHOD(Scratch, "no signal's handler or mask is changed", "[blas]") {
  const auto dispositions = [] {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    std::vector<std::pair<void (*)(int), int>> all;
    for (int number = 1; number <= SIGSYS; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.emplace_back(action.sa_handler, sigismember(&blocked, number));
    }
    return all;
  };
  const UseSettings settings({.threads = 2, .blas_only = GENERATE(false, true)});
  const auto before = dispositions();
  use_reel(folder);
  CHECK((dispositions() == before));
}

TEST_CASE_METHOD(Scratch, "the rounding mode and subnormal numbers are left as they were",
                 "[blas]") {
  const UseSettings settings({.threads = 2, .blas_only = GENERATE(false, true)});
  const int rounding = GENERATE(FE_TONEAREST, FE_TOWARDZERO);
  int after = 0;
  int kind = 0;
  // In a thread of its own, whose mode ends with it, and with the workers that inherit it.
  std::thread([&] {
    std::fesetround(rounding);
    use_reel(folder);
    after = std::fegetround();
    const volatile float least_normal = std::numeric_limits<float>::min();
    const volatile float subnormal = least_normal / 4;
    kind = std::fpclassify(subnormal * 2);
  }).join();
  CHECK(after == rounding);
  CHECK(kind == FP_SUBNORMAL);
}

TEST_CASE("memory stays flat over 10,000 steps of varying shapes", "[long]") {
  const UseSettings settings({.threads = 1});
  Trainee trainee(1, 8);
  struct Held {
    Dim nodes, live, cached, heap;
  };
  const auto held_after = [&](Dim first, Dim end) {
    for (Dim step = first; step < end; ++step) trainee.train(step, {1 + step % 3, 1 + step % 29});
    const MemoryStats stats = memory_stats();
    return Held{detail::live_nodes(), stats.live_bytes, stats.cached_bytes,
                static_cast<Dim>(mallinfo2().uordblks)};
  };
  release_cached_memory();
  const Held early = held_after(0, 1000);
  const Held late = held_after(1000, 10000);
  CHECK(late.nodes == early.nodes);
  CHECK(late.live == early.live);
  CHECK(late.cached <= early.cached);
  // One block of the smallest size, leaked at each step, would come to 288,000 bytes.
  CHECK(late.heap <= early.heap + 100'000);
}

}  // namespace
}  // namespace reel::test
