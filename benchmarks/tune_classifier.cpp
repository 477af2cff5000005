// The twin of torch_classifier.py, which describes the workloads.
#include <algorithm>
#include <iostream>

#include "harness.hpp"
#include "reel/nn/text_model.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

constexpr Dim batch_size = 32;
constexpr Dim step_length = 64;

struct Examples {
  std::vector<Dim> labels;
  std::vector<std::string> texts;
};

/// Each line has a label's number, a tab and a text.
std::vector<Examples> in_batches(const std::vector<std::string>& lines, Dim size) {
  std::vector<Examples> batches;
  for (Dim i = 0; i < std::ssize(lines); ++i) {
    if (i % size == 0) batches.emplace_back();
    batches.back().labels.push_back(std::stoll(lines[i]));
    batches.back().texts.push_back(lines[i].substr(lines[i].find('\t') + 1));
  }
  return batches;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string usage = "tune_classifier MODEL EXAMPLES WORKLOAD [FLAGS] times fine-tuning";
  if (argc < 3) throw Error("usage: " + usage);
  // The flags' parser takes EXAMPLES for the program's name.
  const bench::Flags flags = bench::parse_flags(argc - 2, argv + 2, usage, {"step", "epoch"});
  nn::TextModel model(nn::Pretrained::load(argv[1]));
  const std::vector<std::string> lines = read_lines(argv[2]);
  const std::vector<Examples> batches = in_batches(lines, batch_size);
  const NamedTensors parameters = model.network().parameters();
  optim::AdamW optimizer(parameters, {.learning_rate = 2e-5});

  bench::Result result{flags.workload, parameters.numel()};
  const MixedPrecision precision(flags.precision == "bf16" ? Precision::bf16 : Precision::full);
  if (flags.precision == "bf16" && cpu_info().bf16_products) result.precision = "bf16";
  Dim tokens = 0;
  const auto train = [&](const Examples& batch, const nn::Pass& pass) {
    const nn::PackedTokens packed =
        model.pack(batch.texts, {.max_length = flags.workload == "step" ? step_length : 0});
    tokens += std::ssize(packed.ids());
    const Tensor loss = cross_entropy(model.network()(packed, pass), from_values(batch.labels));
    Gradients gradients = backward(loss, parameters);
    clip_norm(gradients, 1.0);
    optimizer.step(gradients);
    return loss.item<double>();
  };
  const Examples few = in_batches(lines, 4).at(0);
  result.loss_drop = bench::loss_drop([&] { return train(few, nn::Pass::inference()); });

  Dim steps = 0;
  double losses = 0;
  const auto step = [&] {
    losses += train(batches[steps % batches.size()], nn::Pass::training(Key(steps)));
    ++steps;
  };
  if (flags.workload == "step") {
    while (steps < flags.steps_or(3)) {
      tokens = 0;
      result.seconds.push_back(bench::seconds_of(step));
    }
  } else {
    const Dim all = std::ssize(batches);
    tokens = 0;
    result.seconds.assign(bench::warmup + 1, bench::seconds_of([&] {
                            while (steps < (flags.steps > 0 ? std::min(flags.steps, all) : all))
                              step();
                          }));
  }
  result.loss = losses / static_cast<double>(steps);
  result.flops = 6.0 * static_cast<double>(parameters.matching("encoder.*").numel() * tokens);
  bench::profile(flags, step);
  bench::print(result);
} catch (const Error& error) {
  std::cerr << error.reason() << '\n';
  return 1;
}
