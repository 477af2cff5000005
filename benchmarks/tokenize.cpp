// The twin of hf_tokenize.py.
#include <iostream>

#include "harness.hpp"
#include "reel/io.hpp"
#include "reel/text/tokenizer.hpp"

using namespace reel;

namespace {

/// Stands in for the loss: it changes with any id, and with their order.
double checksum(const std::vector<std::vector<Dim>>& lines) {
  Dim sum = 0;
  for (const std::vector<Dim>& ids : lines) {
    for (const Dim id : ids) sum = (sum * 31 + id) % 1'000'003;
  }
  return static_cast<double>(sum);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string usage = "tokenize TOKENIZER TEXT [FLAGS] times encoding each line of TEXT";
  if (argc < 3) throw Error("usage: " + usage);
  // The flags' parser takes TEXT for the program's name.
  const bench::Flags flags = bench::parse_flags(argc - 2, argv + 2, usage);
  const Tokenizer tokenizer = Tokenizer::load(argv[1]);
  const std::vector<std::string> lines = read_lines(argv[2]);

  bench::Result result{"tokenize", tokenizer.size()};
  std::vector<std::vector<Dim>> ids(lines.size());
  for (Dim step = 0; step < flags.steps_or(10); ++step) {
    result.seconds.push_back(bench::seconds_of([&] {
      for (std::size_t i = 0; i < lines.size(); ++i) {
        ids[i] = tokenizer.encode(lines[i], {.match_special = true});
      }
    }));
  }
  result.loss = checksum(ids);
  bench::print(result);
} catch (const Error& error) {
  std::cerr << error.reason() << '\n';
  return 1;
}
