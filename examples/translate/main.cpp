// Trains the encoder-decoder of "Attention Is All You Need" on parallel sentences, and translates
// with it. The training loop is in train.cpp.
#include "commands.hpp"

int main(int argc, char** argv) {
  using namespace example;

  TrainFlags training;
  const Command train{"train", "Train a tokenizer and a model, and save them",
                      train_flags(training), [&] { train_command(training); }};

  RunCommandFlags running;
  const Command run{
      "run",
      "Translate standard input, a line for each line",
      {{.name = "--model",
        .value = &running.model,
        .help = "The folder that train wrote",
        .required = true},
       {"--beam", &running.beam, "Hypotheses kept at each step; by default, the preset's", 1,
        widest_beam},
       {"--alpha", &running.alpha, "Higher favours longer translations; by default, the preset's",
        0, 10},
       {"--attention", &running.attention, "Draw a line's cross-attention in this SVG file"},
       {"--attention-line", &running.attention_line, "The line to draw; by default 1, the first",
        1}},
      [&] { run_command(running); }};

  std::string reference;
  const Command score{"score",
                      "Print the BLEU of standard input",
                      {{.name = "--reference",
                        .value = &reference,
                        .help = "The right translations",
                        .required = true}},
                      [&] { score_command(reference); }};

  const Command program{
      "translate", "A Transformer that translates. With no command, it learns to spell dates."};
  if (argc > 1) return run_program(argc, argv, program, {train, run, score});
  return run_program(argc, argv, train);
}
