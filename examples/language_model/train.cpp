#include "training.hpp"

namespace example {

History train(const nn::LanguageModel& model, const Corpus& corpus, const Recipe& recipe,
              const TrainFlags& flags) {
  const reel::NamedTensors parameters = model.parameters();
  const Optimizers optimizers = make_optimizers(recipe, parameters);
  const optim::DecayOptions schedule = schedule_of(recipe);
  const Dim context = recipe.settings.context;
  const Key seed(flags.run.seed);
  const Tensor& text = corpus.training;

  Checkpoints checkpoints(flags.checkpoints, run_of(model, optimizers, corpus, recipe, flags));
  Progress progress(recipe.steps, recipe.batch * context, "tokens", checkpoints.history());
  for (Dim step = checkpoints.step(); step < recipe.steps; ++step) {
    const Key key = seed.fold(step);
    const Tensor starts = randint(key.fold("batch"), {recipe.batch, 1}, 0, text.size(0) - context);
    const Tensor places = starts + reel::arange(0, context);
    const Tensor loss = loss_at(model, text, places, nn::Pass::training(key));

    reel::Gradients gradients = backward(loss, parameters);
    clip_norm(gradients, 1.0);
    for (const auto& optimizer : optimizers) {
      optimizer->step(gradients, cosine_schedule(step, schedule));
    }
    progress.add(loss.item<double>());
    checkpoints.after_step(progress.history());
  }
  checkpoints.finish(progress.history());
  return progress.history();
}

}  // namespace example
