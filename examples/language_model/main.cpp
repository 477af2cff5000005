// Trains a causal Transformer to predict the next character of a text, and samples from it.
// The training loop is in train.cpp.
#include "sample.hpp"
#include "train_flags.hpp"

int main(int argc, char** argv) {
  using namespace example;
  CLI::App app("A Transformer that writes by characters", "language_model");

  TrainFlags training{.run = {.out = "runs/language_model"}};
  CLI::App& fit = *app.add_subcommand("train", "Train a model, save it and show a sample");
  add_train_flags(fit, training);
  program::set_action(fit, [&] { train_command(training); });

  std::string model;
  SampleFlags flags;
  CLI::App& sample = *app.add_subcommand("sample", "Continue a text with a trained model");
  sample.option_defaults()->always_capture_default();
  sample.add_option("--model", model, "The folder that train wrote")
      ->required()
      ->check(not_empty());
  sample.add_option("--prompt", flags.prompt, "The text to continue; by default, start a line");
  sample.add_option("--max-tokens", flags.max_tokens, "Characters to add")
      ->transform(whole_number(1, 1e6));
  sample.add_option("--samples", flags.samples, "Continuations to show")
      ->transform(whole_number(1, 1000));
  sample.add_option("--temperature", flags.options.temperature, "Lower is safer, and 0 greedy")
      ->transform(number(0, 100));
  sample.add_option("--top-k", flags.options.top_k, "Choose among this many characters; 0 for all")
      ->transform(whole_number(0));
  sample.add_option("--top-p", flags.options.top_p, "Choose within this share of the probability")
      ->transform(number(1e-3, 1));
  sample.add_option("--seed", flags.seed, "The same seed gives the same text")
      ->transform(whole_number(0, 1e15));
  program::set_action(sample, [&] { print_samples(load_model(model), flags); });

  return program::run(app, argc, argv);
}
