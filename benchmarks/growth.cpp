// Reads and tokenizes inputs of a usual size and of ten times that, each in a process of its own,
// and prints how much more CPU time and memory the larger takes.
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <random>

#include "reel/io.hpp"
#include "reel/ops/factories.hpp"
#include "reel/text/tokenizer.hpp"

using namespace reel;

namespace {

struct Cost {
  double seconds;
  double megabytes;
};

Cost cost_of(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 1;
  rusage usage{};
  if (child < 0 || wait4(child, &status, 0, &usage) < 0 || status != 0) fail("a case failed");
  const auto seconds = [](timeval time) { return time.tv_sec + time.tv_usec / 1e6; };
  return {seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss / 1024.0};
}

/// Random letters of `alphabet`, so that ever new words defeat any cache.
std::string random_text(Dim bytes, std::string_view alphabet) {
  std::minstd_rand random;
  std::string text(static_cast<std::size_t>(bytes), ' ');
  for (char& letter : text) letter = alphabet[random() % alphabet.size()];
  return text;
}

constexpr std::string_view prose = "eeettaaoinshrdlu    ,eeettaaoinshrdlucmfw    .\n";

struct Case {
  const char* name;
  Dim usual_size;
  std::function<void(Dim size)> write;
  std::function<void()> read;
};

}  // namespace

int main() {
  const std::string path =
      std::filesystem::temp_directory_path() / fmt::format("reel-growth-{}", getpid());
  const Tokenizer tokenizer = Tokenizer::train({random_text(100'000, prose)}, {.merges = 1000});
  const auto write_prose = [&](Dim size) { write_file(path, random_text(size, prose)); };
  const auto write_word = [&](Dim size) { write_file(path, random_text(size, "eta")); };
  const auto write_tensors = [&](Dim count) {
    NamedTensors tensors;
    for (Dim i = 0; i < count; ++i) tensors.add({std::to_string(i), zeros({256})});
    save(tensors, path);
  };
  const auto encode = [&] { tokenizer.encode(read_text(path)); };
  const std::vector<Case> cases{
      {"read_lines, bytes", 4'000'000, write_prose, [&] { read_lines(path); }},
      {"load, tensors", 5000, write_tensors, [&] { load(path); }},
      {"encode, bytes", 1'000'000, write_prose, encode},
      {"encode one word, bytes", 200'000, write_word, encode},
      {"train a tokenizer, bytes", 300'000, write_prose,
       [&] { Tokenizer::train(read_lines(path), {.merges = 1000}); }}};

  const double idle = cost_of([] {}).megabytes;
  fmt::print("{:<25} {:>8} {:>8} {:>7} {:>10} {:>12}\n", "", "size", "seconds", "MiB", "time at 10",
             "memory at 10");
  for (const Case& c : cases) {
    const auto cost_at = [&](Dim size) {
      cost_of([&] { c.write(size); });
      const Cost cost = cost_of(c.read);
      return Cost{cost.seconds, cost.megabytes - idle};
    };
    const Cost usual = cost_at(c.usual_size);
    const Cost large = cost_at(10 * c.usual_size);
    fmt::print("{:<25} {:>8} {:>8.3f} {:>7.1f} {:>9.1f}x {:>11.1f}x\n", c.name, c.usual_size,
               usual.seconds, usual.megabytes, large.seconds / usual.seconds,
               large.megabytes / usual.megabytes);
  }
  std::filesystem::remove(path);
}
