#include "training.hpp"

#include <algorithm>

#include "common/loss_files.hpp"

namespace example {
namespace {

/// The mean loss over the whole text, in consecutive windows, of which the last may be short.
double evaluate(const nn::LanguageModel& model, const Tensor& text, Dim context) {
  const reel::NoGrad no_grad;
  const Dim count = text.size(0) - 1;
  double total = 0;
  for (Dim start = 0; start < count;) {
    const Dim width = std::min(context, count - start);
    const Dim rows = std::min<Dim>(16, (count - start) / width);
    const Tensor places = reshape(reel::arange(start, start + rows * width), {rows, width});
    const Tensor loss = loss_at(model, text, places, nn::Pass::inference());
    total += loss.item<double>() * static_cast<double>(places.numel());
    start += places.numel();
  }
  return total / static_cast<double>(count);
}

Recipe choose_recipe(const TrainFlags& flags) {
  Recipe recipe = flags.preset == "nanogpt" ? nanogpt : modern;
  if (flags.run.steps > 0) recipe.steps = flags.run.steps;
  // A short run must not be all warm-up.
  recipe.warmup = std::min(recipe.warmup, recipe.steps / 5);
  return recipe;
}

}  // namespace

std::vector<Flag> train_flags(TrainFlags& flags) {
  return with_run_flags(
      flags.run,
      with_checkpoint_flags(
          flags.checkpoints,
          {{"--text", &flags.text, "A text file; by default, reel's own docs and headers"},
           {.name = "--preset",
            .value = &flags.preset,
            .help = "The model, its optimizers and the default of --steps",
            .choices = {"modern", "nanogpt"}},
           {"--out", &flags.out, "The folder for the model and its losses"}}));
}

Tensor loss_at(const nn::LanguageModel& model, const Tensor& text, const Tensor& places,
               const nn::Pass& pass) {
  const Tensor logits = model(index_select(text, 0, places), pass);
  return cross_entropy(logits, index_select(text, 0, places + 1));
}

Run run_of(const nn::LanguageModel& model, const Optimizers& optimizers, const Corpus& corpus,
           const Recipe& recipe, const TrainFlags& flags) {
  Run run{flags.out,
          run_identity({.steps = recipe.steps, .seed = flags.run.seed},
                       {{"--preset", flags.preset}, {"the text", fingerprint(corpus.training)}}),
          {model.state()}};
  add_all_data(run.identity, flags.out, corpus.fingerprint);
  for (const auto& optimizer : optimizers) run.state.optimizers.push_back(optimizer.get());
  return run;
}

void train_command(const TrainFlags& flags, const TrainingLoop& loop, bool writes) {
  const Recipe recipe = choose_recipe(flags);
  const Corpus corpus = read_corpus(flags.text, recipe.settings.context);
  if (writes) {
    prepare_output(flags.out, {weights_file, vocabulary_file, loss_table_file, loss_curve_file});
  }

  const CharModel model(recipe.settings, corpus.vocabulary, flags.run.seed);
  const Dim parameters = model.network.parameters().numel();
  fmt::print("Text: {}, {} characters of {} kinds\n", corpus.name,
             corpus.training.size(0) + corpus.validation.size(0), corpus.vocabulary.size());
  fmt::print("Model: {}, {} parameters\n", flags.preset, parameters);

  const History history = loop(model.network, corpus, recipe, flags);
  if (!writes) return;
  save_model(model, flags.out);
  const double validation_loss = evaluate(model.network, corpus.validation, model.settings.context);
  write_losses(flags.out, history.losses, {"validation loss", validation_loss});

  fmt::print("Validation loss: {:.4f}\n\nA sample:\n", validation_loss);
  print_samples(model, {.seed = flags.run.seed});
  fmt::print("\nThe model and its losses are in {}\n", flags.out);
  if (flags.run.json) {
    print_json({{"validation_loss", validation_loss},
                {"parameters", parameters},
                {"steps", recipe.steps},
                {"train_seconds", history.seconds}});
  }
}

}  // namespace example
