#include <algorithm>
#include <map>

#include "labelled_text.hpp"

namespace example {
namespace {

std::string trimmed(const std::string& text) {
  const std::size_t first = text.find_first_not_of(" \t");
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

/// A spreadsheet may put a field in quotes, and then doubles the quotes within it.
std::string unquoted(const std::string& field) {
  if (field.size() < 2 || field.front() != '"' || field.back() != '"') return field;
  std::string text;
  for (std::size_t i = 1; i + 1 < field.size(); ++i) {
    text += field[i];
    if (field[i] != '"') continue;
    ++i;
    if (field[i] != '"') return field;
  }
  return trimmed(text);
}

std::vector<LabelledText> parse(const std::string& path) {
  const std::vector<std::string> lines = reel::read_lines(path);
  if (lines.size() == 1 && lines[0].find('\r') != std::string::npos) {
    refuse("{} ends its lines with CR alone; save it with LF or CRLF", path);
  }
  std::vector<LabelledText> examples;
  Dim number = 0;
  for (const std::string& line : lines) {
    ++number;
    if (trimmed(line).empty()) continue;
    const std::size_t tab = line.find('\t');
    if (tab == std::string::npos) {
      refuse("{}, line {}: there is no tab; each line must be label<TAB>text", path, number);
    }
    const LabelledText example{unquoted(trimmed(line.substr(0, tab))),
                               unquoted(trimmed(line.substr(tab + 1))), number};
    if (example.label.empty()) refuse("{}, line {}: the label is empty", path, number);
    if (example.text.empty()) refuse("{}, line {}: the text is empty", path, number);
    examples.push_back(example);
  }
  return examples;
}

}  // namespace

std::vector<LabelledText> read_labelled(const std::string& path) {
  std::vector<LabelledText> examples = parse(path);
  if (examples.empty()) refuse("{} is empty", path);
  if (std::ranges::all_of(examples, [](const LabelledText& example) {
        return example.text.find('\t') != std::string::npos;
      })) {
    refuse("{} has more than two columns; each line must be label<TAB>text", path);
  }

  std::map<std::string, Dim> counts;
  for (const LabelledText& example : examples) ++counts[example.label];
  const auto is_alone = [&](const LabelledText& example) { return counts[example.label] == 1; };
  const LabelledText first = examples.front();
  const bool has_header = is_alone(first);
  if (has_header) examples.erase(examples.begin());

  const Dim alone = std::ranges::count_if(examples, is_alone);
  if (examples.size() < 10) refuse("{} is too short: training needs 10 examples", path);
  if (counts[examples[0].label] == std::ssize(examples)) {
    refuse("{} has only one label, '{}'", path, examples[0].label);
  }
  if (alone > std::ssize(examples) / 4) {
    refuse("{} has {} labels that occur only once; the label must come first on each line", path,
           alone);
  }

  if (has_header) fmt::print("Taking line {}, with '{}', as a header\n", first.line, first.label);
  for (const LabelledText& example : examples) {
    if (is_alone(example)) {
      fmt::print("Only line {} has the label '{}'; is it misspelt?\n", example.line, example.label);
    }
  }
  return examples;
}

}  // namespace example
