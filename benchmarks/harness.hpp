#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "reel/optim/adam.hpp"

// What the benchmarks share: flags, timing, and the line of JSON that compare.py reads.
namespace reel::bench {

/// Steps that run first and are not counted.
inline constexpr Dim warmup = 2;

struct Flags {
  std::string workload;
  double attention_dropout = 0;
  std::string precision = "fp32";
  optim::AdamState adam_state = optim::AdamState::full;
  /// The file for a profile's trace, if one is wanted.
  std::string trace;
  /// 0 leaves the choice to the benchmark.
  Dim steps = 0;

  Dim steps_or(Dim usual) const { return warmup + (steps > 0 ? steps : usual); }
};

/// Applies --threads, and exits on a bad flag. Only a benchmark that names `workloads` takes one,
/// and with it, if it `trains`, --attention-dropout, --precision, --adam-bits and --profile.
Flags parse_flags(int argc, char** argv, const std::string& description,
                  const std::vector<std::string>& workloads = {}, bool trains = true);

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// If --profile was given, runs one more step, prints its profile and writes its trace.
void profile(const Flags& flags, const std::function<void()>& step);

/// Runs `step`, which trains on one batch and returns its loss, three times, and returns how far
/// the loss fell. On fresh random tokens the loss is the same whether or not a step learns
/// anything.
double loss_drop(const std::function<double()>& step);

double median(std::vector<double> values);

struct Result {
  std::string workload;
  Dim parameters = 0;
  /// Of one step.
  double flops = 0;
  /// Of each step, the warm-up included.
  std::vector<double> seconds{};
  /// A number from the last step, which the PyTorch twin must match.
  double loss = 0;
  /// What the products got, which on a CPU with no bf16 instructions is always "fp32".
  std::string precision = "fp32";
  /// For a step that memory bounds: what it must read, and the most that the machine reads.
  double bytes = 0;
  double most_bytes_per_second = 0;
  /// For a training step, what `loss_drop` gave. The twin must match this too.
  double loss_drop = 0;
};

void print(const Result& result);

}  // namespace reel::bench
