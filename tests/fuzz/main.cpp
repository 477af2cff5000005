// fuzz --seeds=FOLDER                            writes each target's seeds, and lists the targets
// fuzz --target=NAME [libFuzzer's arguments]     fuzzes one, or runs it on the files given
#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "reel/runtime.hpp"
#include "targets.hpp"

using namespace reel::fuzz;

namespace {

namespace fs = std::filesystem;

Target chosen{};

/// The same folder each time, emptied.
std::string empty_folder() {
  static const struct Scratch {
    Scratch() { insist(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
    ~Scratch() { fs::remove_all(path); }
    std::string path = fs::temp_directory_path() / "reel-fuzz-XXXXXX";
  } scratch;
  for (const fs::path& path : fs::directory_iterator(scratch.path)) fs::remove_all(path);
  return scratch.path;
}

void run(const Target& target, std::string_view input) {
  const std::string folder = empty_folder();
  write_folder(folder, unpack(input));
  target.read(folder);
}

/// A seed that is refused would test nothing, and its exception ends the program.
void write_seeds(const Target& target, const fs::path& folder) {
  Files seeds;
  for (const Files& files : target.seeds(empty_folder())) {
    run(target, pack(files));
    seeds.emplace("seed-" + std::to_string(seeds.size()), pack(files));
  }
  insist(!seeds.empty(), "each target has seeds");
  write_folder(folder / target.name, seeds);
  std::puts(target.name);
}

}  // namespace

// libsndfile 1.2.0 does not free this when it refuses a Vorbis header.
// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:vorbis_info_init"; }

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  reel::set_threads(1);
  std::vector<Target> targets = library_targets();
  for (const Target& target : text_targets()) targets.push_back(target);
  for (const Target& target : chat_targets()) targets.push_back(target);
  for (const Target& target : hub_targets()) targets.push_back(target);
  for (const Target& target : media_targets()) targets.push_back(target);
  for (const Target& target : train_targets()) targets.push_back(target);
  for (const Target& target : example_targets()) targets.push_back(target);
  const std::string first = *argc > 1 ? (*argv)[1] : "";
  if (first.starts_with("--seeds=")) {
    for (const Target& target : targets) write_seeds(target, first.substr(first.find('=') + 1));
    std::exit(0);
  }
  for (const Target& target : targets) {
    if (first == std::string("--target=") + target.name) chosen = target;
  }
  if (chosen.name != nullptr) return 0;
  std::fputs("The first argument must be --seeds=FOLDER, or --target= with one of:", stderr);
  for (const Target& target : targets) std::fprintf(stderr, " %s", target.name);
  std::fputs("\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    run(chosen, {reinterpret_cast<const char*>(data), size});
  } catch (const reel::Error&) {
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  const std::string input = mutate({reinterpret_cast<const char*>(data), size}, seed);
  return input.copy(reinterpret_cast<char*>(data), max_size);
}
