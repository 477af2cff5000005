// The twin of hf_tokenize.py.
#include <algorithm>
#include <iostream>

#include "harness.hpp"
#include "reel/io.hpp"
#include "reel/text/tokenizer.hpp"

using namespace reel;

namespace {

/// Stands in for the loss: it changes with any id or offset, and with their order.
double checksum(const std::vector<std::string>& lines, const std::vector<EncodedText>& encoded) {
  Dim sum = 0;
  const auto add = [&](Dim number) { sum = (sum * 31 + number) % 1'000'003; };
  for (std::size_t i = 0; i < lines.size(); ++i) {
    for (const Dim id : encoded[i].ids) add(id);
    // The twin counts characters.
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    for (const TokenOrigin& origin : encoded[i].origins) {
      for (const Dim offset : {origin.begin, origin.end}) {
        add(std::count_if(lines[i].begin(), lines[i].begin() + offset, starts_character));
      }
    }
  }
  return static_cast<double>(sum);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string usage =
      "tokenize TOKENIZER TEXT WORKLOAD [FLAGS] times encoding each line of TEXT";
  if (argc < 3) throw Error("usage: " + usage);
  // The flags' parser takes TEXT for the program's name.
  const bench::Flags flags =
      bench::parse_flags(argc - 2, argv + 2, usage, {"ids", "offsets"}, false);
  const Tokenizer tokenizer = Tokenizer::load(argv[1]);
  const std::vector<std::string> lines = read_lines(argv[2]);

  bench::Result result{flags.workload, tokenizer.size()};
  const TokenizeOptions options{.origins = flags.workload == "offsets", .match_special = true};
  std::vector<EncodedText> encoded;
  for (Dim step = 0; step < flags.steps_or(5); ++step) {
    encoded.clear();
    result.seconds.push_back(bench::seconds_of([&] {
      for (const std::string& line : lines) encoded.push_back(tokenizer.tokenize(line, options));
    }));
  }
  result.loss = checksum(lines, encoded);
  bench::print(result);
} catch (const Error& error) {
  std::cerr << error.reason() << '\n';
  return 1;
}
