#include "train/text_table.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "core/require.hpp"
#include "io/text.hpp"
#include "reel/streams.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {
namespace {

using train::Table;
using train::TextColumns;
using Names = std::vector<std::string>;

constexpr std::size_t most_columns_by_contents = 3;

// In each list, an earlier name wins.
constexpr std::string_view usual_texts =
    "text sentence review content message tweet comment comment_text utterance document body "
    "question query input";
constexpr std::string_view usual_labels =
    "label labels category class intent sentiment target topic score rating tags";
constexpr std::string_view usual_scores = "score similarity label";
constexpr std::string_view usual_answers = "answers answer";
constexpr std::string_view usual_counters = "id idx index unnamed:_0";
constexpr auto usual_pairs = std::to_array<std::array<const char*, 2>>({
    {"sentence1", "sentence2"},
    {"text1", "text2"},
    {"text_a", "text_b"},
    {"text", "text_pair"},
    {"text", "pair"},
    {"premise", "hypothesis"},
    {"question1", "question2"},
    {"anchor", "positive"},
    {"query", "positive"},
    {"query", "passage"},
    {"query", "document"},
    {"question", "context"},
    {"question", "passage"},
    {"question", "sentence"},
});

Names split_names(std::string_view list) {
  Names names;
  for (std::size_t start = 0; start < list.size(); start += names.back().size() + 1) {
    names.emplace_back(list.substr(start, list.find(' ', start) - start));
  }
  return names;
}

Names names_in_use(const TextColumns& columns) {
  Names names = columns.labels;
  names.insert(names.begin(), {columns.text, columns.pair});
  std::erase(names, "");
  return names;
}

/// One name of each list, which stand together in one of the first rows. Or else none.
Names header_among(std::string_view text, std::string_view firsts, std::string_view seconds) {
  for (const std::string& first : split_names(firsts)) {
    if (!has_header(text, {first})) continue;
    for (const std::string& second : split_names(seconds)) {
      if (has_header(text, {first, second})) return {first, second};
    }
  }
  return {};
}

/// Usual names that stand in one of the first rows, which is then the header under a title.
Names usual_header(std::string_view text) {
  for (const auto& pair : usual_pairs) {
    if (has_header(text, {pair[0], pair[1]})) return {pair[0], pair[1]};
  }
  return header_among(text, usual_texts, usual_labels);
}

bool looks_like_number(std::string cell) {
  std::replace(cell.begin(), cell.end(), ',', '.');
  return parse_number(trimmed(cell)).has_value();
}

/// What a column's cells look like.
struct ColumnLooks {
  ColumnLooks(const Table& table, std::string column) : name(std::move(column)) {
    if (table.has_lists(name)) return;
    const Names cells = table.texts(name);
    Dim phrases = 0;
    Dim numbers = 0;
    for (const std::string& cell : cells) {
      bytes += cell.size();
      phrases += trimmed(cell).find(' ') != std::string_view::npos ? 1 : 0;
      numbers += looks_like_number(cell) ? 1 : 0;
    }
    holds_its_name = std::count(cells.begin(), cells.end(), name) > 0;
    repeats = 2 * std::set(cells.begin(), cells.end()).size() <= cells.size();
    is_prose = 2 * phrases > std::ssize(cells);
    is_numeric = 2 * numbers > std::ssize(cells);
  }

  std::string name;
  std::size_t bytes = 0;
  bool holds_its_name = false;
  bool repeats = false;
  bool is_prose = false;
  bool is_numeric = false;
};

/// Whether what was read as the header is the first example.
bool lacks_header(const Table& table) {
  const Names names = table.columns();
  if (names.size() > most_columns_by_contents) return false;
  const bool are_phrases = std::all_of(names.begin(), names.end(), [](const std::string& name) {
    return std::count(name.begin(), name.end(), ' ') >= 2;
  });
  return are_phrases || std::any_of(names.begin(), names.end(), looks_like_number) ||
         std::any_of(names.begin(), names.end(), [&](const std::string& name) {
           return !name.empty() && ColumnLooks(table, name).holds_its_name;
         });
}

Table without_header(std::string_view text, const std::string& path, const Table& with_header) {
  Names numbers;
  for (std::size_t i = 1; i <= with_header.columns().size(); ++i) {
    numbers.push_back(std::to_string(i));
  }
  return Table::parse(text, path, {.columns = numbers, .header = false});
}

class ColumnFinder {
 public:
  ColumnFinder(TextTable& found, Needs needs)
      : found_(found), table_(found.table), columns_(found.columns), needs_(needs) {}

  bool is_done() const {
    const bool has_pair = !columns_.pair.empty();
    const bool has_label = !columns_.labels.empty();
    if (columns_.text.empty()) return false;
    switch (needs_) {
      case Needs::nothing: return true;
      case Needs::label: return has_label;
      case Needs::pair_or_label: return has_pair || has_label;
      case Needs::context: return has_pair;
    }
    return false;
  }

  void find_by_name() {
    for (const auto& [first, second] : usual_pairs) {
      const bool fits =
          columns_.text.empty() ? is_free(first) : needs_pair() && folded(columns_.text) == first;
      if (!columns_.pair.empty() || !fits || !is_free(second)) continue;
      columns_.text = first;
      columns_.pair = second;
    }
    if (columns_.text.empty()) columns_.text = first_free(usual_texts);
    const bool wants_score = !columns_.pair.empty() && needs_ != Needs::label;
    const std::string label = first_free(needs_ == Needs::context ? usual_answers
                                         : wants_score            ? usual_scores
                                                                  : usual_labels);
    if (columns_.labels.empty() && !label.empty()) columns_.labels = {label};
    if (needs_ == Needs::pair_or_label) found_.negative = first_free("negative");
  }

  /// Gives a role to each of the other columns, or to none.
  void find_by_contents() {
    std::vector<ColumnLooks> rest;
    Names others = table_.columns();
    std::erase_if(others,
                  [&](const std::string& name) { return !is_free(name) || is_counter(name); });
    if (others.size() > most_columns_by_contents) return;
    for (const std::string& name : others) rest.emplace_back(table_, name);
    const auto shortest = std::min_element(rest.begin(), rest.end(), [](auto& a, auto& b) {
      return std::pair(!a.is_numeric, a.bytes) < std::pair(!b.is_numeric, b.bytes);
    });
    TextColumns chosen = columns_;
    if (chosen.labels.empty() && !rest.empty() && is_label(*shortest, std::ssize(rest))) {
      chosen.labels = {shortest->name};
      rest.erase(shortest);
    }
    std::string negative;
    for (const ColumnLooks& column : rest) {
      if (column.is_numeric) return;
      if (chosen.text.empty()) {
        chosen.text = column.name;
      } else if (chosen.pair.empty() && (needs_pair() || (column.is_prose && rest[0].is_prose))) {
        chosen.pair = column.name;
      } else if (negative.empty() && chosen.labels.empty() && needs_ == Needs::pair_or_label) {
        negative = column.name;
      } else {
        return;
      }
    }
    columns_ = chosen;
    if (!negative.empty()) found_.negative = negative;
  }

 private:
  bool needs_pair() const { return needs_ != Needs::nothing && needs_ != Needs::label; }

  bool is_label(const ColumnLooks& column, Dim candidates) const {
    switch (needs_) {
      case Needs::nothing: return candidates > 1;
      case Needs::pair_or_label: return column.is_numeric || column.repeats;
      case Needs::context: return candidates == 3;
      default: return true;
    }
  }

  bool is_free(const std::string& name) const {
    const Names taken = names_in_use(columns_);
    return table_.has(name) && std::none_of(taken.begin(), taken.end(), [&](auto& other) {
             return folded(other) == folded(name);
           });
  }

  std::string first_free(std::string_view list) const {
    for (const std::string& name : split_names(list)) {
      if (is_free(name)) return name;
    }
    return "";
  }

  static bool is_counter(const std::string& column) {
    std::string name = folded(column);
    std::replace(name.begin(), name.end(), ' ', '_');
    const Names counters = split_names(usual_counters);
    return name.empty() || std::count(counters.begin(), counters.end(), name) > 0;
  }

  TextTable& found_;
  const Table& table_;
  TextColumns& columns_;
  Needs needs_;
};

const char* flags_for(Needs needs) {
  switch (needs) {
    case Needs::nothing: return "--text-column";
    case Needs::label: return "--text-column and --label-column";
    case Needs::pair_or_label: return "--text-column, and --pair-column or --label-column";
    case Needs::context: return "--text-column for the question and --pair-column for the context";
  }
  return "";
}

/// The lines just before `starts` that hold only empty cells. The last line of a cell that has
/// several is never among them, as it has an odd number of quotes.
std::vector<Dim> blank_lines_before(std::string_view text, const std::vector<Dim>& starts) {
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::vector<Dim> blanks;
  for (Dim number = 1; number < starts.back() && !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find(line_end));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t\r,;|\"") == std::string_view::npos &&
        std::count(line.begin(), line.end(), '"') % 2 == 0 &&
        std::binary_search(starts.begin(), starts.end(), number + 1) &&
        !std::binary_search(starts.begin(), starts.end(), number)) {
      blanks.push_back(number);
    }
  }
  return blanks;
}

}  // namespace

std::string TextTable::describe() const {
  std::string line = "text " + quoted_cell(columns.text);
  if (!columns.pair.empty()) line += ", pair " + quoted_cell(columns.pair);
  if (!negative.empty()) line += ", negative " + quoted_cell(negative);
  if (!columns.labels.empty()) line += ", label " + listed(columns.labels);
  return line;
}

Dim column_number(const std::string& name) {
  const bool is_number = !name.empty() && name.size() <= 5 &&
                         name.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? std::stoi(name) : 0;
}

std::string first_column(const Table& table, std::string_view names) {
  for (const std::string& name : split_names(names)) {
    if (table.has(name)) return name;
  }
  return "";
}

Table read_under_title(const std::string& path, std::string_view firsts, std::string_view seconds) {
  const std::string text = read_limited_text(path, {.bytes = largest_table_bytes});
  return Table::parse(
      text, path, {opens_with_json_object(text) ? Names() : header_among(text, firsts, seconds)});
}

Names texts_on_lines(const std::string& text, const std::string& path) {
  std::istringstream stream(text);
  LineReader reader(stream, path);
  Names lines;
  for (Names some; !(some = reader.next(1024)).empty();) {
    std::move(some.begin(), some.end(), std::back_inserter(lines));
  }
  return lines;
}

bool is_text_table(std::string_view text, const std::string& path) {
  return train::is_table(text, path, {}) || !usual_header(text).empty();
}

TextTable parse_text_table(std::string_view text, const std::string& path, const TextColumns& asked,
                           Needs needs) {
  Names header = names_in_use(asked);
  require(std::set(header.begin(), header.end()).size() == header.size(),
          "one column cannot have two roles, as in {}", listed(header));
  const bool is_json = opens_with_json_object(text);
  const bool by_number =
      !is_json && !header.empty() && std::all_of(header.begin(), header.end(), column_number);
  if (by_number) {
    header.clear();
  } else if (header.empty() && !is_json) {
    header = usual_header(text);
  }
  TextTable found{path, Table::parse(text, path, {header}), asked};
  const Names first_row = found.table.columns();
  ColumnFinder finder(found, needs);
  if (by_number || (!is_json && header.empty() && lacks_header(found.table))) {
    found.table = without_header(text, path, found.table);
    if (!finder.is_done()) finder.find_by_contents();
  } else {
    finder.find_by_name();
    const bool knows_header = is_json || !names_in_use(found.columns).empty();
    if (!finder.is_done() && knows_header) finder.find_by_contents();
  }
  require(finder.is_done(),
          "'{}' starts with {}, and it is not clear which columns to use; give {}, as names or as "
          "numbers from 1 if there is no header",
          path, listed(first_row), flags_for(needs));
  require(found.table.size() > 0, "'{}' has a header and no rows", path);
  return found;
}

TextTable read_text_table(const std::string& path, const TextColumns& asked, Needs needs) {
  return parse_text_table(read_limited_text(path, {.bytes = largest_table_bytes}), path, asked,
                          needs);
}

}  // namespace reel::detail

reel::train::TableTexts reel::train::read_texts(const std::string& path, const TextColumns& columns,
                                                Where where) {
  const Frame frame("read_texts", where);
  const std::string text = detail::read_limited_text(path, {.bytes = detail::largest_table_bytes});
  const detail::TextTable found = parse_text_table(text, path, columns, detail::Needs::nothing);
  TableTexts all{found.texts(found.columns.text), found.texts(found.columns.pair)};
  for (Dim row = 0; row < found.table.size(); ++row) all.lines.push_back(found.table.line(row));
  all.blank_lines = detail::blank_lines_before(text, all.lines);
  return all;
}
