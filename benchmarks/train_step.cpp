// The twin of torch_step.py.

#include "harness.hpp"
#include "training.hpp"

using namespace reel;

int main(int argc, char** argv) {
  const std::map<std::string, bench::Workload> workloads = bench::workloads();
  std::vector<std::string> names;
  names.reserve(workloads.size());
  for (const auto& [name, workload] : workloads) names.push_back(name);
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times a training step of GPT-2's model: forward, backward, clipping and AdamW",
      names);

  const bench::Workload& workload = workloads.at(flags.workload);
  const bool mixed = flags.precision == "bf16";
  const MixedPrecision precision(mixed ? Precision::bf16 : Precision::full);
  bench::Training training(workload, flags.attention_dropout, flags.adam_state);
  bench::Result result{flags.workload, training.parameters(), workload.flops()};
  for (Dim step = 0; step < flags.steps_or(workload.steps); ++step) {
    result.seconds.push_back(training.step());
  }
  result.loss = training.loss();
  result.loss_drop = bench::loss_drop([&] { return training.repeat_batch(); });
  if (mixed && cpu_info().bf16_products) result.precision = "bf16";

  bench::profile(flags, [&] { training.step(); });
  bench::print(result);
}
