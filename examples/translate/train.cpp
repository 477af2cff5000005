#include "train.hpp"

#include "common/checkpoints.hpp"
#include "common/loss_files.hpp"

namespace example {
namespace {

using reel::TokenBatch;

/// The summed loss of predicting each target token from those before it.
Tensor summed_loss(const Translator& translator, const TokenBatch& batch, const nn::Pass& pass) {
  const reel::Padded& source = batch.sides[0];
  const Tensor& target = batch.sides[1].ids;
  const Dim length = target.size(1);
  // The decoder is causal, so no real token sees the target's padding.
  return translator.network.loss(source.ids, slice(target, 1, 0, length - 1),
                                 slice(target, 1, 1, length), pass, {.source = source.mask},
                                 {.reduction = reel::Reduction::sum,
                                  .ignore_index = pad_token,
                                  .label_smoothing = translator.recipe.smoothing});
}

}  // namespace

double mean_loss(const Translator& translator, const Share& share) {
  const reel::NoGrad no_grad;
  double total = 0;
  for (const TokenBatch& batch : share.batches) {
    total += summed_loss(translator, batch, nn::Pass::inference()).item<double>();
  }
  return total / share.tokens;
}

History train(const Translator& translator, Plan& plan, Epochs& epochs, const TrainFlags& flags) {
  const Recipe& recipe = translator.recipe;
  const reel::NamedTensors parameters = translator.network.parameters();
  optim::Adam adam(parameters, adam_options(recipe));
  Checkpoints checkpoints(flags.checkpoints, {flags.out,
                                              plan.identity,
                                              {translator.network.state(), {&adam}},
                                              {{"validation_losses", &epochs.losses}}});
  Progress progress(plan.steps, plan.tokens_per_step, "tokens", checkpoints.history());

  for (Dim step = checkpoints.step(); step < plan.steps && epochs.without_gain() < recipe.patience;
       ++step) {
    const Share share = share_of_step(plan.data, step, plan.steps_per_epoch);
    const nn::Pass pass = nn::Pass::training(Key(flags.run.seed).fold("dropout").fold(step));
    reel::Gradients gradients;
    double step_loss = 0;
    for (const TokenBatch& batch : share.batches) {
      const Tensor loss = summed_loss(translator, batch, pass) / share.tokens;
      backward(loss, parameters, {.into = &gradients});
      step_loss += loss.item<double>();
    }
    adam.step(gradients, optim::inverse_sqrt_schedule(step, recipe.warmup));
    progress.add(step_loss);

    if ((step + 1) % plan.steps_per_epoch == 0 || step + 1 == plan.steps) {
      const double loss = mean_loss(translator, plan.validation);
      epochs.add(loss, translator.network.state());
      progress.note(fmt::format("epoch {}  validation loss {:.4f}", epochs.count(), loss));
      write_losses(flags.out, progress.history().losses, {"validation loss", loss});
    }
    checkpoints.after_step(progress.history());
  }
  checkpoints.finish(progress.history());
  return progress.history();
}

}  // namespace example
