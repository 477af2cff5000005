#include <algorithm>
#include <set>

#include "labelled_text.hpp"

namespace example {
namespace {

/// A field without the spaces around it, or the quotes that a spreadsheet may add.
std::string bare(const std::string& field) {
  const std::size_t first = field.find_first_not_of(" \t\"");
  if (first == std::string::npos) return "";
  return field.substr(first, field.find_last_not_of(" \t\"") + 1 - first);
}

}  // namespace

std::vector<LabelledText> read_labelled(const std::string& path) {
  std::vector<LabelledText> examples;
  Dim number = 0;
  for (const std::string& line : reel::read_lines(path)) {
    ++number;
    if (bare(line).empty()) continue;
    const std::size_t tab = line.find('\t');
    if (tab == std::string::npos) {
      refuse("{}, line {}: there is no tab; each line must be label<TAB>text", path, number);
    }
    const LabelledText example{bare(line.substr(0, tab)), bare(line.substr(tab + 1))};
    if (example.label.empty()) refuse("{}, line {}: the label is empty", path, number);
    if (example.text.empty()) refuse("{}, line {}: the text is empty", path, number);
    examples.push_back(example);
  }
  if (examples.empty()) refuse("{} is empty", path);

  const LabelledText first = examples.front();
  const bool has_header = std::ranges::count(examples, first.label, &LabelledText::label) == 1;
  if (has_header) examples.erase(examples.begin());

  std::set<std::string> labels;
  for (const LabelledText& example : examples) labels.insert(example.label);
  if (examples.size() < 10) refuse("{} is too short: training needs 10 examples", path);
  if (labels.size() < 2) refuse("{} has only one label, '{}'", path, *labels.begin());
  if (labels.size() > examples.size() / 2) {
    refuse("{} has {} labels for {} examples; the label must come first on each line", path,
           labels.size(), examples.size());
  }
  if (has_header) fmt::print("Taking the first line, with '{}', as a header\n", first.label);
  return examples;
}

}  // namespace example
