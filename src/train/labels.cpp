#include "train/labels.hpp"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <set>

#include "core/require.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {
namespace {

using nn::Problem;

/// Whether some cell names several labels, each of which other rows have alone.
bool joins_labels(const train::Table& table, const std::string& column) {
  const std::vector<std::vector<std::string>> lists = table.lists(column);
  std::set<std::string> alone;
  for (const auto& list : lists) {
    if (list.size() == 1) alone.insert(list[0]);
  }
  return std::any_of(lists.begin(), lists.end(), [&](const auto& list) {
    return list.size() > 1 && std::all_of(list.begin(), list.end(),
                                          [&](const auto& label) { return alone.contains(label); });
  });
}

Problem likely_problem(const train::Table& table, const std::vector<std::string>& columns) {
  if (columns.size() > 1) {
    for (const std::string& column : columns) {
      for (const double number : table.numbers(column)) {
        if (number != 0 && number != 1) return Problem::regression;
      }
    }
    return Problem::multi_label;
  }
  if (table.has_lists(columns[0])) return Problem::multi_label;
  // A stray word among fractions is a fault to report, and no reason to make each a class.
  Dim numbers = 0;
  bool has_fraction = false;
  for (std::string cell : table.texts(columns[0])) {
    std::replace(cell.begin(), cell.end(), ',', '.');
    const std::optional<double> number = parse_number(trimmed(cell));
    numbers += number ? 1 : 0;
    has_fraction = has_fraction || (number && *number != std::floor(*number));
  }
  const bool is_number = has_fraction && 10 * numbers >= 9 * table.size();
  const bool is_several = joins_labels(table, columns[0]);
  require(!is_number || !is_several,
          "the commas in the column {} may be decimal ones, or part labels; give --problem number "
          "or multi",
          quoted_cell(columns[0]));
  if (is_number) return Problem::regression;
  return is_several ? Problem::multi_label : Problem::single_label;
}

void add_labels(const train::Table& table, const std::vector<std::string>& columns,
                TextData& data) {
  std::vector<TextRow>& rows = data.rows;
  if (data.problem == Problem::single_label) {
    require(columns.size() == 1, "one label for each text takes one column, not {}",
            listed(columns));
    std::vector<std::string> labels = table.labels(columns[0]);
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].labels = {std::move(labels[i])};
  } else if (data.problem == Problem::multi_label && columns.size() == 1) {
    std::vector<std::vector<std::string>> lists = table.lists(columns[0]);
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].labels = std::move(lists[i]);
  } else {
    for (const std::string& column : columns) {
      const std::vector<double> numbers = table.numbers(column);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        if (data.problem == Problem::regression) {
          rows[i].numbers.push_back(numbers[i]);
        } else if (numbers[i] != 0) {
          rows[i].labels.push_back(column);
        }
      }
      data.number_names.push_back(column_number(column) > 0 && columns.size() == 1 ? "score"
                                                                                   : column);
    }
  }
}

/// The head's own spelling of a label, or nothing.
std::optional<std::string> spelling_in(const std::vector<std::string>& known,
                                       const std::string& label) {
  if (std::count(known.begin(), known.end(), label) > 0) return label;
  const std::optional<double> number = parse_number(label);
  bool has_numbers = false;
  for (const std::string& name : known) {
    const std::optional<double> other = parse_number(name);
    if (folded(name) == folded(label) || (number && number == other)) return name;
    has_numbers = has_numbers || other;
  }
  const bool is_place = number && !has_numbers && *number == std::floor(*number) && *number >= 0 &&
                        *number < static_cast<double>(known.size());
  return is_place ? std::optional(known[static_cast<std::size_t>(*number)]) : std::nullopt;
}

/// A file may number its labels in another order than the model does, and only its user can tell.
void tell_of_places(const std::map<std::string, std::optional<std::string>>& spellings,
                    const std::string& path, std::ostream& warnings) {
  std::vector<std::string> readings;
  for (const auto& [label, name] : spellings) {
    if (name && parse_number(label) && !parse_number(*name))
      readings.push_back(label + " as " + *name);
  }
  if (readings.empty()) return;
  warnings << fmt::format("'{}': the model's order reads {}\n", path, listed(readings));
}

}  // namespace

TextData labelled_rows(const TextTable& found, std::optional<Problem> problem) {
  const train::Table& table = found.table;
  TextData data{found.path, found.describe(), std::vector<TextRow>(table.size())};
  for (const std::string& column : {found.columns.text, found.columns.pair, found.negative}) {
    std::vector<std::string> texts = found.texts(column);
    for (Dim i = 0; i < std::ssize(texts); ++i) {
      data.rows[i].line = table.line(i);
      data.rows[i].texts.push_back(std::move(texts[i]));
    }
  }
  if (found.columns.labels.empty()) return data;
  data.problem = problem ? *problem : likely_problem(table, found.columns.labels);
  add_labels(table, found.columns.labels, data);
  return data;
}

std::vector<std::string> distinct_labels(const TextData& data) {
  std::set<std::string> seen;
  for (const TextRow& row : data.rows) seen.insert(row.labels.begin(), row.labels.end());
  std::vector<std::string> labels(seen.begin(), seen.end());
  std::stable_sort(labels.begin(), labels.end(), [](const std::string& a, const std::string& b) {
    return parse_number(a).value_or(HUGE_VAL) < parse_number(b).value_or(HUGE_VAL);
  });
  return labels;
}

void warn_of_odd_labels(nn::Task task, const TextData& data, std::ostream& warnings) {
  std::set<std::string_view> seen;
  std::map<std::string, std::string_view> first_spellings;
  bool are_numbers = true;
  for (const TextRow& row : data.rows) {
    for (const std::string& label : row.labels) {
      if (!seen.insert(label).second) continue;
      const std::optional<double> number = parse_number(label);
      are_numbers = are_numbers && number;
      const std::string bare = label.substr(0, label.find_last_not_of('.') + 1);
      const auto [first, is_new] =
          first_spellings.emplace(number ? fmt::format("{}", *number) : folded(bare), label);
      if (is_new) continue;
      warnings << fmt::format("'{}', line {}: {} is learnt as another label than {}\n", data.path,
                              row.line, quoted_cell(label), quoted_cell(first->second));
      return;
    }
  }
  if (task != nn::Task::tag || !are_numbers) return;
  warnings << fmt::format(
      "'{}': the tags are numbers, so each word is an entity of its own; give them names such as O "
      "and B-PER\n",
      data.path);
}

std::map<std::string, Dim> label_places(const nn::Head& head) {
  std::map<std::string, Dim> places;
  for (Dim i = 0; i < std::ssize(head.labels); ++i) places.emplace(head.labels[i], i);
  return places;
}

std::vector<std::vector<std::string>> labels_as_in(const nn::Head& head, const TextData& data,
                                                   std::ostream* warnings) {
  std::map<std::string, std::optional<std::string>> spellings;
  std::vector<std::vector<std::string>> rows;
  Dim known = 0;
  Dim unknown = 0;
  std::string first_unknown;
  for (const TextRow& row : data.rows) {
    rows.emplace_back();
    for (const std::string& label : row.labels) {
      const auto [entry, is_new] = spellings.try_emplace(label);
      if (is_new) entry->second = spelling_in(head.labels, label);
      rows.back().push_back(entry->second.value_or(label));
      if (entry->second) {
        ++known;
      } else if (unknown++ == 0) {
        first_unknown =
            fmt::format("'{}'{}: the model has no label {}", data.path,
                        row.line > 0 ? fmt::format(", line {}", row.line) : "", quoted_cell(label));
      }
    }
  }
  require(known > 0 || unknown == 0, "{}, nor any other of this file, only {}", first_unknown,
          listed(head.labels));
  if (warnings != nullptr) tell_of_places(spellings, data.path, *warnings);
  if (warnings != nullptr && unknown > 0) {
    *warnings << fmt::format("{}; such labels count as missed, and there are {}\n", first_unknown,
                             unknown);
  }
  return rows;
}

}  // namespace reel::detail
