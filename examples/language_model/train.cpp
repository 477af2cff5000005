#include "training.hpp"

namespace example {

void train_command(const TrainFlags& flags) {
  const Training training(flags);
  const Recipe& recipe = training.recipe;
  const Tensor& text = training.corpus.training;
  const Dim context = recipe.settings.context;
  const reel::NamedTensors parameters = training.model.network.parameters();

  const std::unique_ptr<train::Run> run = training.open_run();
  while (run->next()) {
    const Key key = Key(flags.run.seed).fold(run->step());
    const Tensor starts = randint(key.fold("batch"), {recipe.batch, 1}, 0, text.size(0) - context);
    const Tensor places = starts + reel::arange(0, context);
    const Tensor loss = training.loss_at(text, places, nn::Pass::training(key));

    reel::Gradients gradients = backward(loss, parameters);
    clip_norm(gradients, 1.0);
    for (const auto& optimizer : training.optimizers) {
      optimizer->step(gradients, cosine_schedule(run->step(), schedule_of(recipe)));
    }
    run->log("loss", loss.item<double>());
  }
  training.report(*run);
}

}  // namespace example
