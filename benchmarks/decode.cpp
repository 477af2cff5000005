// The twin of torch_decode.py.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <thread>

#include "harness.hpp"
#include "model_sizes.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

constexpr Dim prompt_length = 32;

/// Reads one byte of each cache line, at several places at once.
Dim touch_lines(const char* data, Dim bytes, Dim streams) {
  constexpr Dim ahead = 2048;
  const Dim part = bytes / streams;
  Dim total = 0;
  for (Dim at = 0; at < part; at += 64) {
    for (Dim stream = 0; stream < streams; ++stream) {
      if (at + ahead < part) __builtin_prefetch(data + stream * part + at + ahead, 0, 2);
      total += data[stream * part + at];
    }
  }
  return total;
}

/// The most bytes a second that the threads read from memory, in any of several patterns.
double memory_bandwidth() {
  constexpr Dim huge_page = 2 << 20;
  // Far more than a cache, and less than the smallest model, whose peak it must not hide.
  constexpr Dim bytes = 115 * huge_page;
  const std::unique_ptr<char, decltype(&std::free)> memory(
      static_cast<char*>(std::aligned_alloc(huge_page, bytes)), &std::free);
  if (!memory) throw std::bad_alloc();
  madvise(memory.get(), bytes, MADV_HUGEPAGE);
  std::fill_n(memory.get(), bytes, 1);

  const Dim share = bytes / threads();
  double best = 0;
  for (const Dim streams : {1, 3, 7, 13}) {
    std::vector<double> rates;
    for (int round = 0; round < 5; ++round) {
      std::atomic<Dim> lines = 0;
      const double seconds = bench::seconds_of([&] {
        std::vector<std::jthread> team;
        team.reserve(threads());
        for (Dim i = 0; i < threads(); ++i) {
          team.emplace_back(
              [&, i] { lines += touch_lines(memory.get() + i * share, share, streams); });
        }
      });
      rates.push_back(static_cast<double>(64 * lines) / seconds);
    }
    best = std::max(best, bench::median(rates));
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags =
      bench::parse_flags(argc, argv, "Times each token of the greedy decoding of one sequence",
                         {"gpt2", "gpt2_bf16", "smollm2", "smollm2_bf16"}, false);
  bench::Result result{"decode_" + flags.workload};
  result.most_bytes_per_second = memory_bandwidth();

  const DType dtype = flags.workload.ends_with("bf16") ? DType::bf16 : DType::f32;
  const nn::LanguageModel model(
      nn::Scope::root({.dtype = dtype}),
      flags.workload.starts_with("gpt2") ? bench::gpt2() : bench::smollm2());
  result.parameters = model.parameters().numel();
  // A token reads every weight, but only one row of the position table.
  const Dim weights = result.parameters - model.options().max_length * model.options().decoder.dim;
  result.flops = static_cast<double>(2 * weights);
  result.bytes = static_cast<double>(weights * size_of(dtype));

  std::vector<Dim> prompt(prompt_length);
  std::iota(prompt.begin(), prompt.end(), 100);
  // The first step reads the prompt, and is part of the warm-up.
  auto last = std::chrono::steady_clock::now();
  const auto on_token = [&](Dim, Dim) {
    const auto now = std::chrono::steady_clock::now();
    result.seconds.push_back(std::chrono::duration<double>(now - last).count());
    last = now;
    return true;
  };
  const auto continuations = nn::generate(
      Key(0), model, {prompt},
      {.max_tokens = flags.steps_or(128), .sampling = {.temperature = 0}, .on_token = on_token});
  // The sides' weights differ, so what must match is the number of tokens.
  result.loss = static_cast<double>(continuations[0].tokens.size());
  bench::print(result);
}
