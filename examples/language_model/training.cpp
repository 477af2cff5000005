#include "training.hpp"

#include <algorithm>

#include "sample.hpp"

namespace example {
namespace {

Recipe choose_recipe(const TrainFlags& flags) {
  Recipe recipe = presets.at(flags.preset);
  if (flags.run.steps > 0) recipe.steps = flags.run.steps;
  recipe.adam_state = flags.run.adam_state;
  // A short run must not be all warm-up.
  recipe.warmup = std::min(recipe.warmup, recipe.steps / 5);
  return recipe;
}

/// The mean loss over the whole text, in consecutive windows, of which the last may be short.
double evaluate(const Training& training, const Tensor& text) {
  const reel::NoGrad no_grad;
  const Dim count = text.size(0) - 1;
  double total = 0;
  for (Dim start = 0; start < count;) {
    const Dim width = std::min(training.recipe.settings.context, count - start);
    const Dim rows = std::min<Dim>(16, (count - start) / width);
    const Tensor places = reshape(reel::arange(start, start + rows * width), {rows, width});
    const Tensor loss = training.loss_at(text, places, nn::Pass::inference());
    total += loss.item<double>() * static_cast<double>(places.numel());
    start += places.numel();
  }
  return total / static_cast<double>(count);
}

}  // namespace

Training::Training(const TrainFlags& chosen)
    : flags(chosen),
      recipe(choose_recipe(flags)),
      corpus(read_corpus(flags.text, recipe.settings.context)),
      model(recipe.settings, corpus.vocabulary, flags.run.seed),
      optimizers(make_optimizers(recipe, model.network.parameters())) {
  flags.run.steps = recipe.steps;
}

reel::Metadata Training::identity() const {
  return run_identity(flags.run, {{"--preset", flags.preset},
                                  {"the text", train::fingerprint(corpus.training)},
                                  {all_data_key, corpus.fingerprint}});
}

std::unique_ptr<train::Run> Training::open_run() const {
  reel::TrainingState state{model.network.state()};
  for (const auto& optimizer : optimizers) state.optimizers.push_back(optimizer.get());
  const train::RunOptions options{
      .identity = identity(),
      .outputs = {weights_file, vocabulary_file},
      .progress = {.per_step = recipe.batch * recipe.settings.context, .unit = "tokens"}};
  auto run = std::make_unique<train::Run>(flags.run.out, state, with_flags(flags.run, options));
  fmt::print("Text: {}, {} characters of {} kinds\n", corpus.name,
             corpus.training.size(0) + corpus.validation.size(0), corpus.vocabulary.size());
  fmt::print("Model: {}, {} parameters\n", flags.preset, model.network.parameters().numel());
  return run;
}

Tensor Training::loss_at(const Tensor& text, const Tensor& places, const nn::Pass& pass) const {
  const Tensor logits = model.network(index_select(text, 0, places), pass);
  return cross_entropy(logits, index_select(text, 0, places + 1));
}

void Training::report(train::Run& run) const {
  save_model(model, flags.run.out);
  const double validation_loss = evaluate(*this, corpus.validation);
  run.set_level({"validation loss", validation_loss});
  fmt::print("Validation loss: {:.4f}\n\nA sample:\n", validation_loss);
  print_samples(model, {.seed = flags.run.seed});
  fmt::print("\nThe model and its losses are in {}\n", flags.run.out);
  if (flags.run.json) {
    print_json({{"validation_loss", validation_loss},
                {"parameters", model.network.parameters().numel()},
                {"steps", recipe.steps},
                {"train_seconds", run.seconds()}});
  }
}

}  // namespace example
