// The twin of torch_lora.py.

#include "harness.hpp"
#include "model_sizes.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

constexpr Dim batch = 2;
constexpr Dim length = 256;

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times a LoRA step of rank 8 on every linear layer but the head",
      {"gpt2", "smollm2"});
  nn::LanguageModelOptions options = flags.workload == "gpt2" ? bench::gpt2() : bench::smollm2();
  options.decoder.attention_dropout = flags.attention_dropout;
  nn::LanguageModel model(nn::Scope::root({.blank = true}), options);
  // As wide as the twin's normal weights, and much quicker to draw.
  model.initialize("*.weight", nn::init::uniform(0.035));
  model.initialize("*norm.weight", nn::init::constant(1));
  const Dim frozen = model.parameters().numel();
  const nn::Lora lora(model, {.targets = {"decoder.*"}});
  const NamedTensors parameters = lora.parameters();
  optim::AdamW optimizer(parameters, {.learning_rate = 1e-4, .state = flags.adam_state});

  // Each frozen weight is used once forward and once backward.
  bench::Result result{flags.workload, frozen, 4.0 * static_cast<double>(frozen * batch * length)};
  const MixedPrecision precision(flags.precision == "bf16" ? Precision::bf16 : Precision::full);
  if (flags.precision == "bf16" && cpu_info().bf16_products) result.precision = "bf16";
  const auto step = [&] {
    const Key key = Key(0).fold(std::ssize(result.seconds));
    const Tensor ids = randint(key.fold("ids"), {batch, length}, 0, options.vocab);
    const Tensor targets = randint(key.fold("targets"), ids.shape(), 0, options.vocab);
    const Tensor loss = model.loss(ids, targets, nn::Pass::training(key));
    Gradients gradients = backward(loss, parameters);
    clip_norm(gradients, 1.0);
    optimizer.step(gradients);
    return loss.item<double>();
  };
  while (std::ssize(result.seconds) < flags.steps_or(3)) {
    result.seconds.push_back(bench::seconds_of([&] { result.loss = step(); }));
  }
  result.loss_drop = bench::loss_drop(step);

  bench::profile(flags, step);
  bench::print(result);
}
