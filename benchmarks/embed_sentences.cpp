// The twin of encoder_peers.py, which checks its embeddings against those that this writes.
#include <iostream>

#include "harness.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/reel.hpp"

using namespace reel;

int main(int argc, char** argv) try {
  const std::string usage =
      "embed_sentences MODEL LINES OUT WORKLOAD [FLAGS] times embedding LINES, from the strings";
  if (argc < 4) throw Error("usage: " + usage);
  // The flags' parser takes OUT for the program's name.
  const bench::Flags flags = bench::parse_flags(argc - 3, argv + 3, usage, {"batched", "alone"});
  const nn::TextModel model(
      nn::Pretrained::load(argv[1], {flags.precision == "int8" ? DType::q8_0 : DType::f32}));
  const std::vector<std::string> lines = read_lines(argv[2]);

  const Dim weights = model.network().parameters().matching("encoder.*").numel();
  const Dim tokens = std::ssize(model.pack(lines).ids());
  // The twins' graphs differ, so they are held to the same tokens in place of parameters.
  bench::Result result{flags.workload, tokens, 2.0 * static_cast<double>(weights * tokens)};
  const MixedPrecision precision(flags.precision == "bf16" ? Precision::bf16 : Precision::full);
  if (flags.precision == "bf16" && cpu_info().bf16_products) result.precision = "bf16";
  if (flags.precision == "int8") result.precision = "int8";
  std::vector<Tensor> embeddings;
  const auto step = [&] {
    embeddings.clear();
    if (flags.workload == "batched") return embeddings.push_back(nn::embed(model, lines));
    for (const std::string& line : lines) embeddings.push_back(nn::embed(model, {line}));
  };
  while (std::ssize(result.seconds) < flags.steps_or(3)) {
    result.seconds.push_back(bench::seconds_of(step));
  }
  save({{"embeddings", concat(embeddings, 0)}}, argv[3]);
  bench::profile(flags, step);
  bench::print(result);
} catch (const Error& error) {
  std::cerr << error.reason() << '\n';
  return 1;
}
