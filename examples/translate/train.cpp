#include <algorithm>

#include "epochs.hpp"
#include "plan.hpp"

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

/// For each target token, without dropout.
double mean_loss(const Translator& translator, const Share& share) {
  const reel::NoGrad no_grad;
  double total = 0;
  for (const TokenBatch& batch : share.batches) {
    total += summed_loss(translator, batch, nn::Pass::inference()).item<double>();
  }
  return total / share.tokens;
}

/// Trains until the plan ends or the validation loss stops falling.
void fit(const Translator& translator, Plan& plan, Epochs& epochs, optim::Adam& adam,
         train::Run& run, Key seed) {
  const Recipe& recipe = translator.recipe;
  const reel::NamedTensors parameters = translator.network.parameters();
  while (epochs.without_gain() < recipe.patience && run.next()) {
    const Share share = share_of_step(plan.data, run.step(), plan.steps_per_epoch);
    const nn::Pass pass = nn::Pass::training(seed.fold("dropout").fold(run.step()));
    reel::Gradients gradients;
    double step_loss = 0;
    for (const TokenBatch& batch : share.batches) {
      const Tensor loss = summed_loss(translator, batch, pass) / share.tokens;
      backward(loss, parameters, {.into = &gradients});
      step_loss += loss.item<double>();
    }
    adam.step(gradients, optim::inverse_sqrt_schedule(run.step(), recipe.warmup));
    run.log("loss", step_loss);

    if (run.every(plan.steps_per_epoch)) {
      const double loss = mean_loss(translator, plan.validation);
      epochs.add(loss, translator.network.state());
      run.note(fmt::format("epoch {}  validation loss {:.4f}", epochs.count(), loss));
      run.set_level({"validation loss", loss});
    }
  }
  run.finish();
}

/// Gives the model the mean of its last epochs. Early in a run the last one alone is better, and
/// then stays. Returns the validation loss.
double average_last_epochs(const Translator& translator, const Epochs& epochs, const Plan& plan) {
  const double last_loss = epochs.losses.to_vector<double>().back();
  const reel::NamedTensors weights = translator.network.state();
  reel::NamedTensors last;
  for (const auto& entry : weights) last.add({entry.name, clone(detach(entry.tensor))});
  const Epochs::Mean mean = epochs.mean_with(last);
  assign(weights, mean.weights);
  if (const double loss = mean_loss(translator, plan.validation); loss < last_loss) {
    fmt::print("Keeping the mean of the last {} epochs\n", mean.epochs);
    return loss;
  }
  assign(weights, last);
  fmt::print("Keeping the last epoch\n");
  return last_loss;
}

Corpora choose_corpora(const TrainFlags& flags) {
  const Lines files{flags.source, flags.target, flags.validation_source, flags.validation_target};
  const auto missing = std::count(files.begin(), files.end(), "");
  if (missing == 4) return generate_dates(Key(flags.run.seed).fold("dates"));
  if (missing > 0)
    reel::fail("give all of --source, --target, --val-source and --val-target, or none");
  return {read_corpus(flags.source, flags.target),
          read_corpus(flags.validation_source, flags.validation_target)};
}

}  // namespace

void train_command(const Recipe& recipe, const TrainFlags& flags) {
  const Lines outputs{weights_file, tokenizer_file, "epochs"};
  train::require_run_folder(flags.run.out, outputs);
  const Corpora corpora = choose_corpora(flags);
  Lines both = corpora.training.source;
  both.insert(both.end(), corpora.training.target.begin(), corpora.training.target.end());
  const Translator translator(recipe, train_tokenizer(both, recipe.merges), flags.run.seed);
  optim::Adam adam(translator.network.parameters(), adam_options(recipe));
  Plan plan = make_plan(translator, corpora, flags);
  Epochs epochs(flags.run.out, recipe.averaged_epochs);

  train::RunOptions options =
      with_flags(flags.run, {.identity = plan.identity,
                             .outputs = outputs,
                             .variables = {{"validation_losses", &epochs.losses}},
                             .progress = {.per_step = plan.tokens_per_step, .unit = "tokens"}});
  options.steps = plan.steps;
  train::Run run(flags.run.out, {translator.network.state(), {&adam}}, options);
  const Dim parameters = translator.network.parameters().numel();
  fmt::print("Data: {}, {} pairs, {} steps an epoch\n", corpora.training.name,
             corpora.training.source.size(), plan.steps_per_epoch);
  fmt::print("Model: {} parameters, {} kinds of token\n", parameters, translator.tokenizer.size());
  fit(translator, plan, epochs, adam, run, Key(flags.run.seed));
  if (run.step() < plan.steps) {
    fmt::print("Stopping after {} epochs without a lower validation loss\n", recipe.patience);
  }
  const double loss = average_last_epochs(translator, epochs, plan);
  save_translator(translator, flags.run.out);
  run.set_level({"validation loss", loss});
  fmt::print("The model and its losses are in {}\n", flags.run.out);

  fmt::print("Validation loss: {:.4f}\n", loss);
  // A model that has hardly begun never ends a sentence, and so takes long over each.
  const bool is_warm = run.step() >= recipe.warmup;
  const Quality quality = show_quality(translator, corpora.validation, is_warm ? 3000 : 20);
  if (flags.run.json) {
    print_json({{"validation_loss", loss},
                {"bleu", quality.bleu},
                {"accuracy", quality.accuracy},
                {"parameters", parameters},
                {"epochs", epochs.count()},
                {"steps", run.step()},
                {"train_seconds", run.seconds()}});
  }
}

}  // namespace example
