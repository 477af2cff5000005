#include "train.hpp"

namespace example {
namespace {

/// A step's examples. The run goes through them all again and again, each time in a new order.
std::vector<Example> examples_at(Dim step, Dim count, const std::vector<Example>& all, Key key) {
  std::vector<Example> chosen;
  std::vector<Dim> order;
  const Dim size = std::ssize(all);
  for (Dim draw = step * count; draw < (step + 1) * count; ++draw) {
    if (order.empty() || draw % size == 0) {
      order = permutation(key.fold(draw / size), size).to_vector<Dim>();
    }
    chosen.push_back(all[order[draw % size]]);
  }
  return chosen;
}

}  // namespace

History train(const nn::LanguageModel& model, const reel::NamedTensors& parameters,
              const std::vector<Example>& data, const FinetuneFlags& flags, optim::AdamW& optimizer,
              Checkpoints& checkpoints) {
  const Dim steps = flags.run.steps;
  const optim::DecayOptions schedule{.steps = steps, .warmup = steps / 20, .floor = 0.1};
  const Dim count = flags.batch * flags.batches_per_step;
  const Key seed(flags.run.seed);

  Progress progress(steps, count * count_targets(data) / std::ssize(data), "tokens",
                    checkpoints.history());
  for (Dim step = checkpoints.step(); step < steps; ++step) {
    const std::vector<Example> examples = examples_at(step, count, data, seed.fold("order"));
    const nn::Pass pass = nn::Pass::training(seed.fold(step));
    // Each batch is divided by the whole step's targets, so that every token weighs the same.
    const Dim targets = count_targets(examples);
    reel::Gradients gradients;
    double loss = 0;
    for (Dim first = 0; first < count; first += flags.batch) {
      const auto batch = std::span(examples).subspan(first, flags.batch);
      const Tensor share = summed_loss(model, batch, pass) / targets;
      backward(share, parameters, {.into = &gradients});
      loss += share.item<double>();
    }
    clip_norm(gradients, 1.0);
    optimizer.step(gradients, cosine_schedule(step, schedule));
    progress.add(loss);
    checkpoints.after_step(progress.history());
  }
  checkpoints.finish(progress.history());
  return progress.history();
}

}  // namespace example
