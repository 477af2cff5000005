// How reel's time and memory grow with the threads, the load and the sizes.
#include <atomic>
#include <cstdio>
#include <functional>
#include <thread>

#include "harness.hpp"
#include "training.hpp"

using namespace reel;
using bench::Training;
using bench::Workload;

namespace {

/// Prints the median of first() / second(), which run in turn.
void compare(const char* title, Dim rounds, const std::function<double()>& first,
             const std::function<double()>& second) {
  std::vector<double> ratios;
  for (Dim round = 0; round < rounds; ++round) {
    const double numerator = first();
    ratios.push_back(numerator / second());
  }
  std::printf("%-66s %6.2f\n", title,
              bench::median({ratios.begin() + bench::warmup, ratios.end()}));
}

double seconds_on(Dim thread_count, Training& training, Dim steps = 1) {
  const Dim usual = threads();
  set_threads(thread_count);
  double seconds = 0;
  for (Dim step = 0; step < steps; ++step) seconds += training.step();
  set_threads(usual);
  return seconds;
}

double beside_a_busy_thread(const std::function<double()>& work) {
  std::atomic<bool> done{false};
  std::thread neighbour([&] {
    while (!done) {
    }
  });
  const double seconds = work();
  done = true;
  neighbour.join();
  return seconds;
}

double attention_peak(Dim length) {
  release_cached_memory();
  const Dim before = memory_stats().live_bytes;
  const Tensor x = variable(normal(Key(0), {1, 4, length, 64}));
  backward(sum(attention(x, x, x, {.causal = true})), {x});
  return static_cast<double>(memory_stats().peak_bytes - before);
}

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags = bench::parse_flags(argc, argv, "Measures how reel scales");
  const Dim rounds = flags.steps_or(7);
  const Dim cores = threads();
  const Workload tiny = bench::workloads().at("tiny");
  Training small_run(bench::workloads().at("small"));
  Training tiny_run(tiny);
  const auto tiny_on = [&](Dim thread_count) { return seconds_on(thread_count, tiny_run, 30); };

  compare(
      "small: time on one thread over that on all", rounds,
      [&] { return seconds_on(1, small_run); }, [&] { return small_run.step(); });
  compare(
      "tiny: time on twice as many threads as cores over the usual", rounds,
      [&] { return tiny_on(2 * cores); }, [&] { return tiny_on(cores); });
  compare(
      "tiny: time beside a busy thread over the usual", rounds,
      [&] { return beside_a_busy_thread([&] { return tiny_on(cores); }); },
      [&] { return tiny_on(cores); });
  for (const auto& [title, size] :
       {std::pair{"tiny: time at ten times the depth", &Workload::depth},
        {"tiny: time at ten times the batch", &Workload::batch}}) {
    Workload larger = tiny;
    larger.*size *= 10;
    Training larger_run(larger);
    compare(
        title, rounds, [&] { return larger_run.step(); }, [&] { return tiny_on(cores) / 30; });
  }
  compare(
      "attention: peak memory at length 5,120 over that at 512", bench::warmup + 1,
      [] { return attention_peak(5120); }, [] { return attention_peak(512); });
}
