#include "harness.hpp"

#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>

#include "reel/io.hpp"
#include "reel/profiler.hpp"
#include "reel/runtime.hpp"

namespace reel::bench {
namespace {

double rounded(double value, int decimals) {
  const double factor = std::pow(10, decimals);
  return std::round(value * factor) / factor;
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double loss_drop(const std::function<double()>& step) {
  const double first = step();
  step();
  return first - step();
}

Flags parse_flags(int argc, char** argv, const std::string& description,
                  const std::vector<std::string>& workloads, bool trains) {
  Flags flags;
  Dim thread_count = threads();
  int adam_bits = 32;
  CLI::App app(description);
  app.add_option("--threads", thread_count, "Threads for each op")->check(CLI::Range(1, 1024));
  app.add_option("--steps", flags.steps, "Steps to time")->check(CLI::Range(1, 1'000'000));
  if (!workloads.empty()) {
    app.add_option("workload", flags.workload, "The model's sizes")
        ->required()
        ->check(CLI::IsMember(workloads));
  }
  if (!workloads.empty() && trains) {
    app.add_option("--attention-dropout", flags.attention_dropout, "On the attention weights")
        ->check(CLI::Range(0.0, 1.0));
    app.add_option("--profile", flags.trace, "Profile one more step, and write its trace here");
    app.add_option("--precision", flags.precision, "Of the operands of matrix products")
        ->check(CLI::IsMember({"fp32", "bf16", "int8"}));
    app.add_option("--adam-bits", adam_bits, "For each of AdamW's running means")
        ->check(CLI::IsMember({32, 16, 8}));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  set_threads(thread_count);
  if (adam_bits == 16) flags.adam_state = optim::AdamState::bits16;
  if (adam_bits == 8) flags.adam_state = optim::AdamState::bits8;
  return flags;
}

void profile(const Flags& flags, const std::function<void()>& step) {
  if (flags.trace.empty()) return;
  const Profiler profiler;
  step();
  std::cout << profiler.table();
  write_file(flags.trace, profiler.chrome_trace());
}

void print(const Result& result) {
  const double seconds = median({result.seconds.begin() + warmup, result.seconds.end()});
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const CpuInfo cpu = cpu_info();
  nlohmann::ordered_json line = {
      {"system", cpu.tile_kernel ? "reel" : "reel, OpenBLAS only"},
      {"workload", result.workload},
      {"precision", result.precision},
      {"threads", threads()},
      {"parameters", result.parameters},
      {"step_ms", rounded(seconds * 1e3, 6)},
      {"gflops", std::lround(result.flops / seconds / 1e9)},
      {"peak_rss_mb", usage.ru_maxrss / 1024},
      {"loss", rounded(result.loss, 4)},
      {"loss_drop", rounded(result.loss_drop, 6)},
      {"blas_kernel", cpu.blas_kernel},
      {"vector_target", cpu.vector_target},
  };
  if (result.bytes > 0) {
    line["gb_per_s"] = rounded(result.bytes / seconds / 1e9, 2);
    line["limit_gb_per_s"] = rounded(result.most_bytes_per_second / 1e9, 2);
  }
  std::cout << line << '\n';
}

}  // namespace reel::bench
