#include <algorithm>

#include "commands.hpp"
#include "common/checkpoints.hpp"
#include "common/loss_files.hpp"
#include "epochs.hpp"

namespace example {
namespace {

using reel::TokenBatch;
using reel::TokenBatches;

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

/// Some batches, and the number of tokens that they predict.
struct Share {
  std::vector<TokenBatch> batches{};
  double tokens = 0;
};

/// An epoch's batches are shared out evenly among its steps.
Share share_of_step(TokenBatches& data, Dim step, Dim steps_per_epoch) {
  Share share;
  const auto start = [&](Dim of) { return of * data.per_epoch() / steps_per_epoch; };
  for (Dim position = start(step); position < start(step + 1); ++position) {
    const TokenBatch& batch = share.batches.emplace_back(data.at(position));
    const Tensor real = cast(batch.sides[1].mask, reel::DType::f64);
    share.tokens += (sum(real) - real.size(0)).item<double>();
  }
  return share;
}

double mean_loss(const Translator& translator, const Share& share) {
  const reel::NoGrad no_grad;
  double total = 0;
  for (const TokenBatch& batch : share.batches) {
    total += summed_loss(translator, batch, nn::Pass::inference()).item<double>();
  }
  return total / share.tokens;
}

struct Plan {
  TokenBatches data;
  Share validation{};
  Dim steps_per_epoch = 0;
  Dim steps = 0;
  /// The mean of a step's target tokens.
  Dim tokens_per_step = 0;
  reel::Metadata identity{};
};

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

Plan make_plan(const Translator& translator, const Corpora& corpora, const TrainFlags& flags) {
  const Recipe& recipe = translator.recipe;
  const Key key = Key(flags.run.seed).fold("batches");
  const auto training = encode_pairs(corpora.training, translator);
  const auto validation = encode_pairs(corpora.validation, translator);
  TokenBatches validation_batches(key, validation, recipe.batch_tokens, {.id = pad_token});

  Plan plan{TokenBatches(key, training, recipe.batch_tokens, {.id = pad_token}),
            share_of_step(validation_batches, 0, 1)};
  plan.steps_per_epoch = 1 + (plan.data.per_epoch() - 1) / recipe.batches_per_step;
  plan.steps = flags.epochs > 0 ? flags.epochs * plan.steps_per_epoch : recipe.steps;
  for (const std::vector<Dim>& target : training[1]) plan.tokens_per_step += std::ssize(target) - 1;
  plan.tokens_per_step /= plan.steps_per_epoch;
  plan.identity = to_metadata(recipe);
  plan.identity["steps"] = std::to_string(plan.steps);
  plan.identity["--seed"] = std::to_string(flags.run.seed);
  plan.identity["the training pairs"] = fingerprint(training);
  plan.identity["the validation pairs"] = fingerprint(validation);
  return plan;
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

}  // namespace

void train_command(const TrainFlags& flags) {
  const Recipe recipe = choose_recipe(flags);
  const Corpora corpora = choose_corpora(flags);
  Lines both = corpora.training.source;
  both.insert(both.end(), corpora.training.target.begin(), corpora.training.target.end());
  const Translator translator(recipe, train_tokenizer(both, recipe.merges), flags.run.seed);
  Plan plan = make_plan(translator, corpora, flags);
  prepare_output(flags.out, {weights_file, tokenizer_file, loss_table_file, loss_curve_file});

  const Dim parameters = translator.network.parameters().numel();
  fmt::print("Data: {}, {} pairs, {} steps an epoch\n", corpora.training.name,
             corpora.training.source.size(), plan.steps_per_epoch);
  fmt::print("Model: {} parameters, {} kinds of token\n", parameters, translator.tokenizer.size());
  Epochs epochs(flags.out, recipe.averaged_epochs);
  const History history = train(translator, plan, epochs, flags);
  if (std::ssize(history.losses) < plan.steps) {
    fmt::print("Stopping after {} epochs without a lower validation loss\n", recipe.patience);
  }
  const double loss = average_last_epochs(translator, epochs, plan);
  save_translator(translator, flags.out);
  write_losses(flags.out, history.losses, {"validation loss", loss});
  fmt::print("The model and its losses are in {}\n", flags.out);

  fmt::print("Validation loss: {:.4f}\n", loss);
  // A model that has hardly begun never ends a sentence, and so takes long over each.
  const bool is_warm = std::ssize(history.losses) >= recipe.warmup;
  const Quality quality = show_quality(translator, corpora.validation, is_warm ? 3000 : 20);
  if (flags.run.json) {
    print_json({{"validation_loss", loss},
                {"bleu", quality.bleu},
                {"accuracy", quality.accuracy},
                {"parameters", parameters},
                {"epochs", epochs.count()},
                {"steps", std::ssize(history.losses)},
                {"train_seconds", history.seconds}});
  }
}

}  // namespace example
