#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "commands.hpp"
#include "heat_map.hpp"

namespace example {
namespace {

void print_lines(const Lines& lines) {
  for (const std::string& line : lines) std::cout << line << '\n';
  if (!std::cout.flush()) reel::fail("cannot write to standard output");
}

/// Answers each line as it is typed, and returns the lines.
Lines translate_typed_lines(const Translator& translator) {
  Lines lines;
  for (std::string line; std::getline(std::cin, line);) {
    print_lines(translator.translate({line}));
    lines.push_back(line);
  }
  // To std::cin, a failed read looks like the end.
  if (std::ferror(stdin) != 0) reel::fail("cannot read standard input");
  return lines;
}

/// Reads to the end first, so that sentences of like length can be searched together.
Lines translate_piped_lines(const Translator& translator) {
  Lines lines = reel::read_lines(std::cin, "standard input");
  print_lines(translator.translate(lines));
  return lines;
}

}  // namespace

void run_command(const RunCommandFlags& flags) {
  if (flags.attention_line > 0 && flags.attention.empty()) {
    reel::fail("--attention-line needs --attention");
  }
  if (!flags.attention.empty()) train::require_free_file(flags.attention, is_heat_map);
  Translator translator = load_translator(flags.model);
  if (flags.beam > 0) translator.recipe.beam = flags.beam;
  if (flags.alpha >= 0) translator.recipe.alpha = flags.alpha;
  const Lines lines = isatty(STDIN_FILENO) != 0 ? translate_typed_lines(translator)
                                                : translate_piped_lines(translator);
  if (flags.attention.empty()) return;
  const Dim line = std::max<Dim>(flags.attention_line, 1);
  if (line > std::ssize(lines)) {
    reel::fail(fmt::format("--attention-line is {}, but there are {} lines", line, lines.size()));
  }
  reel::write_file(flags.attention, attention_heat_map(translator, lines[line - 1]));
}

}  // namespace example
