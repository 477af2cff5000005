// Trains a causal Transformer to predict the next character of a text, and samples from it.
// The training loop is in train.cpp.
#include "training.hpp"

int main(int argc, char** argv) {
  using namespace example;

  TrainFlags training;
  const Command train{"train", "Train a model, save it and show a sample", train_flags(training),
                      [&] { train_command(training, example::train); }};

  SampleFlags sampling;
  const Command sample{
      "sample",
      "Continue a text with a trained model",
      {{.name = "--model",
        .value = &sampling.model,
        .help = "The folder that train wrote",
        .required = true},
       {.name = "--prompt",
        .value = &sampling.prompt,
        .help = "The text to continue; by default, start a line",
        .may_be_empty = true},
       {"--max-tokens", &sampling.max_tokens, "Characters to add", 1, 1e6},
       {"--samples", &sampling.samples, "Continuations to show", 1, 1000},
       {"--temperature", &sampling.options.temperature, "Lower is safer, and 0 greedy", 0, 100},
       {"--top-k", &sampling.options.top_k, "Choose among this many characters; 0 for all"},
       {"--top-p", &sampling.options.top_p, "Choose within this share of the probability", 1e-3, 1},
       {"--seed", &sampling.seed, "The same seed gives the same text", 0, 1e15}},
      [&] { sample_command(sampling); }};

  return run_program(argc, argv, {"language_model", "A Transformer that writes by characters"},
                     {train, sample});
}
