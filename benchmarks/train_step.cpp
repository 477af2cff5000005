// The twin of torch_step.py.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>

#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

struct Workload {
  Dim vocab = 0, dim = 0, depth = 0, heads = 0, batch = 0, length = 0, steps = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload, vocab, dim, depth, heads, batch, length, steps)

/// Of the matrix products. Attention counts its causal half only.
double step_flops(const Workload& w) {
  const Dim weights = 12 * w.depth * w.dim * w.dim + w.vocab * w.dim;
  return static_cast<double>(6 * (weights + w.depth * w.length * w.dim) * w.batch * w.length);
}

bench::Result train(const Workload& w, const bench::Flags& flags) {
  const nn::LanguageModel model(nn::Scope::root(),
                                {.vocab = w.vocab,
                                 .max_length = w.length,
                                 .decoder = {.dim = w.dim,
                                             .depth = w.depth,
                                             .heads = w.heads,
                                             .attention_bias = true,
                                             .activation = Activation::gelu_tanh,
                                             .attention_dropout = flags.attention_dropout}});
  const NamedTensors parameters = model.parameters();
  optim::AdamW optimizer(parameters, {.learning_rate = 1e-4});

  bench::Result result{flags.workload, parameters.numel(), step_flops(w)};
  std::optional<MixedPrecision> mixed;
  if (flags.precision == "bf16") mixed.emplace();
  if (mixed && cpu_info().bf16_products) result.precision = "bf16";
  for (Dim step = 0; step < flags.steps_or(w.steps); ++step) {
    const Key key = Key(0).fold(step);
    const Tensor ids = randint(key.fold("ids"), {w.batch, w.length}, 0, w.vocab);
    const Tensor targets = randint(key.fold("targets"), ids.shape(), 0, w.vocab);
    result.seconds.push_back(bench::seconds_of([&] {
      const Tensor loss = cross_entropy(model(ids, nn::Pass::training(key)), targets);
      Gradients gradients = backward(loss, parameters);
      clip_norm(gradients, 1.0);
      optimizer.step(gradients);
      result.loss = loss.item<double>();
    }));
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  std::ifstream file(REEL_WORKLOADS);
  if (!file) {
    std::cerr << "cannot read " << REEL_WORKLOADS << '\n';
    return 1;
  }
  const auto workloads = nlohmann::json::parse(file).get<std::map<std::string, Workload>>();
  std::vector<std::string> names;
  names.reserve(workloads.size());
  for (const auto& [name, workload] : workloads) names.push_back(name);

  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times a training step of GPT-2's model: forward, backward, clipping and AdamW",
      names);
  bench::print(train(workloads.at(flags.workload), flags));
}
