// The twin of torch_decode.py.
#include <numeric>

#include "bandwidth.hpp"
#include "harness.hpp"
#include "model_sizes.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

constexpr Dim prompt_length = 32;

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags =
      bench::parse_flags(argc, argv, "Times each token of the greedy decoding of one sequence",
                         {"gpt2", "gpt2_bf16", "smollm2", "smollm2_bf16"}, false);
  bench::Result result{"decode_" + flags.workload};
  result.most_bytes_per_second = bench::memory_bandwidth();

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
