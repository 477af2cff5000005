// A program written against version 2.0. Later releases must build and pass it unchanged.
#include <filesystem>

#include "expect.hpp"

static_assert(REEL_VERSION_MAJOR >= 2);

int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  namespace v2 = reel::compatibility::v2;
  const bool writes = argc == 4 && argv[3] == std::string("--write");
  if (argc != 3 && !writes) {
    std::cerr << "Usage: compatibility_v2 FILES SCRATCH [--write]\n";
    return 2;
  }
  const std::string files = fs::absolute(argv[1]);
  const fs::path scratch = fs::absolute(argv[2]) / "compatibility_v2";
  fs::remove_all(scratch);
  fs::create_directories(scratch);
  fs::current_path(scratch);
  if (writes) {
    v2::write_stored_files(files);
    return 0;
  }

  v2::use_ops();
  v2::use_layers();
  v2::use_models();
  v2::use_files();
  v2::use_text(files);
  v2::use_training();
  v2::use_pretrained(files);
  v2::use_tasks(files);
  v2::use_decoding(files);
  v2::open_stored_files(files);
  return reel::compatibility::failures == 0 ? 0 : 1;
}
