#include <algorithm>
#include <map>
#include <sstream>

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

std::vector<LabelledText> parse_table(const std::string& contents, const std::string& path) {
  const train::Table table = train::Table::parse(contents, path, {.columns = {"label", "text"}});
  const std::vector<std::string> labels = table.labels("label");
  const std::vector<std::string> texts = table.labels("text");
  std::vector<LabelledText> examples;
  for (Dim row = 0; row < table.size(); ++row) {
    // The model's file has a line for each label.
    if (labels[row].find('\n') != std::string::npos) {
      reel::fail(fmt::format("{}, line {}: the label has a line break", path, table.line(row)));
    }
    examples.push_back({labels[row], texts[row], table.line(row)});
  }
  return examples;
}

/// Whether the first line has a tab, and is no header that puts the label or the text elsewhere.
bool opens_with_pair(const std::string& contents) {
  const std::size_t start = std::min(contents.find_first_not_of(" \t\n"), contents.size());
  const std::string line = contents.substr(start, contents.find('\n', start) - start);
  if (line.find('\t') == std::string::npos) return line.empty();
  if (!train::is_table(line, "", {"label", "text"})) return true;
  return std::count(line.begin(), line.end(), '\t') == 1 &&
         train::is_table(line.substr(0, line.find('\t')), "", {"label"});
}

std::vector<LabelledText> parse_pairs(const std::string& contents, const std::string& path) {
  std::istringstream stream(contents);
  const std::vector<std::string> lines = reel::read_lines(stream, path);
  if (lines.size() == 1 && lines[0].find('\r') != std::string::npos) {
    reel::fail(fmt::format("{} ends its lines with CR alone; save it with LF or CRLF", path));
  }
  std::vector<LabelledText> examples;
  Dim number = 0;
  for (const std::string& line : lines) {
    ++number;
    if (trimmed(line).empty()) continue;
    const std::size_t tab = line.find('\t');
    if (tab == std::string::npos) {
      reel::fail(fmt::format("{}, line {}: there is no tab; each line must be label<TAB>text", path,
                             number));
    }
    const LabelledText example{unquoted(trimmed(line.substr(0, tab))),
                               unquoted(trimmed(line.substr(tab + 1))), number};
    if (example.label.empty())
      reel::fail(fmt::format("{}, line {}: the label is empty", path, number));
    if (example.text.empty())
      reel::fail(fmt::format("{}, line {}: the text is empty", path, number));
    examples.push_back(example);
  }
  return examples;
}

}  // namespace

std::vector<LabelledText> read_labelled(const std::string& path) {
  const std::string contents = reel::read_text(path);
  const bool has_pairs = opens_with_pair(contents);
  std::vector<LabelledText> examples =
      has_pairs ? parse_pairs(contents, path) : parse_table(contents, path);
  if (examples.empty()) reel::fail(fmt::format("{} is empty", path));
  if (has_pairs && std::ranges::all_of(examples, [](const LabelledText& example) {
        return example.text.find('\t') != std::string::npos;
      })) {
    reel::fail(fmt::format("{} has more than two columns; each line must be label<TAB>text", path));
  }

  std::map<std::string, Dim> counts;
  for (const LabelledText& example : examples) ++counts[example.label];
  const auto is_alone = [&](const LabelledText& example) { return counts[example.label] == 1; };
  const LabelledText first = examples.front();
  const bool has_header = has_pairs && is_alone(first);
  if (has_header) examples.erase(examples.begin());

  const Dim alone = std::ranges::count_if(examples, is_alone);
  if (examples.size() < 10)
    reel::fail(fmt::format("{} is too short: training needs 10 examples", path));
  if (counts[examples[0].label] == std::ssize(examples)) {
    reel::fail(fmt::format("{} has only one label, '{}'", path, examples[0].label));
  }
  if (alone > std::ssize(examples) / 4) {
    reel::fail(
        fmt::format("{} has {} labels that occur only once; the label must come first on each line",
                    path, alone));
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
