// A program written against version 1.0. Later releases must build and pass it unchanged.
#include <filesystem>

#include "expect.hpp"

static_assert(10000 * REEL_VERSION_MAJOR + 100 * REEL_VERSION_MINOR + REEL_VERSION_PATCH >= 10000);

int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  using namespace reel::compatibility;
  if (argc != 3) {
    std::cerr << "Usage: compatibility_v1 FILES SCRATCH | --write FILES\n";
    return 2;
  }
  if (argv[1] == std::string("--write")) {
    write_stored_files(argv[2]);
    return 0;
  }
  const std::string files = fs::absolute(argv[1]);
  const fs::path scratch = fs::path(argv[2]) / "compatibility_v1";
  fs::remove_all(scratch);
  fs::create_directories(scratch);
  fs::current_path(scratch);

  use_tensors();
  use_ops();
  use_tape();
  use_layers();
  use_models();
  use_optimizers();
  use_files();
  use_text();
  use_generation();
  use_pretrained(files);
  open_stored_files(files);
  return failures == 0 ? 0 : 1;
}
