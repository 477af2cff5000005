#include <iostream>

#include "command.hpp"
#include "fetch.hpp"

int main(int argc, char** argv) {
  return cli::run_command({.name = "reel",
                           .about = "Run and fine-tune pretrained language models",
                           .training_progress = &std::cerr,
                           .progress = &std::cerr,
                           .maps_weights = true,
                           .fetch = cli::fetch_model},
                          argc, argv);
}
