#include "common/checkpoints.hpp"
#include "common/loss_files.hpp"
#include "train.hpp"

namespace example {
namespace {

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
  prepare_output(flags.out,
                 {weights_file, tokenizer_file, "epochs", loss_table_file, loss_curve_file});
  Lines both = corpora.training.source;
  both.insert(both.end(), corpora.training.target.begin(), corpora.training.target.end());
  const Translator translator(recipe, train_tokenizer(both, recipe.merges), flags.run.seed);
  Plan plan = make_plan(translator, corpora, flags);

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
