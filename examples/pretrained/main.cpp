// The verbs of the `reel` command, for models on this machine. Each verb is a file in cli/, and
// the training loop is in src/train/finetune.cpp.
#include <iostream>

#include "command.hpp"

int main(int argc, char** argv) {
  return cli::run_command({.name = "pretrained",
                           .about = "Run and fine-tune pretrained language models",
                           .training_progress = &std::cout},
                          argc, argv);
}
