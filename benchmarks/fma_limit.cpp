// The most f32 arithmetic that the CPU can do: multiply-adds that touch no memory.
#include <array>
#include <thread>

#include "harness.hpp"
#include "reel/runtime.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_limit.cpp"
#include <hwy/foreach_target.h>
// This comment keeps the formatter from sorting these two.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::bench::HWY_NAMESPACE {

/// Returns the FLOPs that it did. Each chain settles at 1.
double multiply_and_add(float half) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> tag;
  constexpr int chains = 12;
  constexpr int rounds = 5'000'000;
  std::array<hn::Vec<decltype(tag)>, chains> sums;
  float start = 0;
  for (auto& sum : sums) sum = hn::Set(tag, start++);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, hn::Set(tag, half), hn::Set(tag, half));
  }
  double settled = 0;
  for (const auto& sum : sums) settled += hn::GetLane(hn::SumOfLanes(tag, sum));
  return 2 * settled * rounds;
}

}  // namespace reel::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::bench {

HWY_EXPORT(multiply_and_add);

double on_all_threads() {
  const auto work = [] { return HWY_DYNAMIC_DISPATCH(multiply_and_add)(0.5F); };
  std::vector<std::jthread> others;
  for (Dim i = 1; i < threads(); ++i) others.emplace_back(work);
  return work() * static_cast<double>(threads());
}

}  // namespace reel::bench

int main(int argc, char** argv) {
  using namespace reel::bench;
  const Flags flags = parse_flags(argc, argv, "Measures the CPU's limit in f32");
  Result result{"fma_limit"};
  for (reel::Dim step = 0; step < flags.steps_or(30); ++step) {
    result.seconds.push_back(seconds_of([&] { result.flops = on_all_threads(); }));
  }
  print(result);
}
#endif
