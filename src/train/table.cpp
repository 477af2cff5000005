#include "reel/train/table.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/require.hpp"
#include "io/text.hpp"
#include "train/table_cells.hpp"

namespace reel::train {

using namespace detail;

namespace {

struct TableSuffix {
  std::string_view suffix;
  /// 0 for JSON Lines.
  char delimiter;
};

constexpr std::array<TableSuffix, 6> table_suffixes{
    {{".csv", ','}, {".tsv", '\t'}, {".tab", '\t'}, {".jsonl", 0}, {".ndjson", 0}, {".json", 0}}};

std::optional<TableSuffix> suffix_of(const std::string& name) {
  const std::string suffix = folded(name.substr(std::min(name.rfind('.'), name.size())));
  for (const TableSuffix& known : table_suffixes) {
    if (known.suffix == suffix) return known;
  }
  return std::nullopt;
}

/// Finds a column's cell in each row. Of names that differ only in case, the exact one wins.
class ColumnReader {
 public:
  ColumnReader(const TableCells& table, std::string_view column) : table_(table), column_(column) {
    const std::string wanted = folded(column);
    for (const std::string& name : table.columns) {
      likeness_.push_back(name == column ? 2 : folded(name) == wanted ? 1 : 0);
    }
  }

  bool exists() const {
    return std::any_of(likeness_.begin(), likeness_.end(), [](int like) { return like > 0; });
  }

  bool covers(const TableCells::Cell& cell) const { return likeness_[cell.column] > 0; }

  void require_column() const {
    require(exists(), "'{}' has no column {}, only {}", table_.name, quoted_cell(column_),
            listed(table_.columns));
  }

  const TableCells::Cell* cell_in(Dim row) const {
    const TableCells::Cell* best = nullptr;
    int best_likeness = 0;
    bool is_tied = false;
    for (const TableCells::Cell& cell : table_.cells_of(row)) {
      const int like = likeness_[cell.column];
      if (like == 0 || like < best_likeness) continue;
      is_tied = like == best_likeness;
      best = &cell;
      best_likeness = like;
    }
    if (is_tied) refuse_cell(row, "is there twice; rename one of the columns");
    return best;
  }

  std::string_view text_in(Dim row, bool may_be_list = false) const {
    const TableCells::Cell* best = cell_in(row);
    if (best == nullptr) refuse_cell(row, "is missing");
    if (best->kind == TableCells::Kind::null) refuse_cell(row, "is null");
    if (best->kind == TableCells::Kind::nested ||
        (best->kind == TableCells::Kind::list && !may_be_list)) {
      refuse_cell(row, "is a list or an object, not text");
    }
    return table_.text_of(*best);
  }

  [[noreturn]] void refuse_cell(Dim row, const std::string& fault) const {
    refuse("'{}', line {}: {} {}", table_.name, table_.rows[row].line, quoted_cell(column_), fault);
  }

 private:
  const TableCells& table_;
  std::string_view column_;
  /// For each of the table's columns: 2 for the very name, 1 in another case, 0 for another name.
  std::vector<int> likeness_;
};

/// As in 1,234.5 or 1.234.567.
bool has_several_marks(std::string_view cell) {
  return cell.find_first_of(",.") != cell.find_last_of(",.");
}

/// Whether a cell has a comma that cannot mark thousands, as in 4,75 or 0,125.
bool has_decimal_comma(std::string_view cell) {
  const std::size_t comma = cell.find(',');
  if (comma == std::string_view::npos || has_several_marks(cell)) return false;
  const std::size_t first = cell.find_first_not_of("+-");
  return cell.size() - comma != 4 || comma - first > 3 || comma == first || cell[first] == '0';
}

void check_options(const TableOptions& options) {
  require(options.header || !options.columns.empty(),
          "a file with no header needs its columns named");
  require(std::ssize(options.columns) <= most_table_columns, "there may be {} columns at most",
          most_table_columns);
  for (const std::string& column : options.columns) {
    require(!trimmed(column).empty(), "a column's name is empty");
  }
  const auto delimiter = static_cast<unsigned char>(options.delimiter);
  require(delimiter < 0x80 && delimiter != '"' && delimiter != '\n' && delimiter != '\r',
          "the delimiter must be ASCII, and no quote or line break");
}

}  // namespace

Table::Table(std::shared_ptr<const TableCells> cells, std::vector<Dim> rows)
    : cells_(std::move(cells)), rows_(std::move(rows)) {}

Table Table::read(const std::string& path, const TableOptions& options, Where where) {
  const Frame frame("Table::read", where);
  return parse(read_limited_text(path, {.bytes = largest_table_bytes}), path, options);
}

Table Table::parse(std::string_view text, const std::string& name, const TableOptions& options,
                   Where where) {
  const Frame frame("Table::parse", where);
  check_options(options);
  require(text.size() <= largest_table_bytes, "'{}' is over the limit of {} bytes", name,
          largest_table_bytes);
  const char usual = suffix_of(name).value_or(table_suffixes[0]).delimiter;
  const bool is_json = options.delimiter == 0 && (usual == 0 || opens_with_json_object(text));
  auto cells = std::make_shared<const TableCells>(
      is_json ? read_json_lines(text, name) : read_delimited(text, name, usual, options));
  for (const std::string& column : options.columns) ColumnReader(*cells, column).require_column();
  std::vector<Dim> rows(cells->rows.size());
  std::iota(rows.begin(), rows.end(), 0);
  return {std::move(cells), std::move(rows)};
}

const TableCells& Table::cells() const {
  require(cells_ != nullptr, "this table has been moved from");
  return *cells_;
}

std::vector<std::string> Table::columns() const { return cells().columns; }

bool Table::has(std::string_view column) const { return ColumnReader(cells(), column).exists(); }

Dim Table::line(Dim row, Where where) const {
  const Frame frame("Table::line", where);
  require(row >= 0 && row < size(), "there is no row {} among {}", row, size());
  return cells().rows[rows_[row]].line;
}

std::vector<std::string> Table::texts(std::string_view column, Where where) const {
  const Frame frame("Table::texts", where);
  const ColumnReader reader(cells(), column);
  reader.require_column();
  std::vector<std::string> result;
  result.reserve(rows_.size());
  for (const Dim row : rows_) result.emplace_back(reader.text_in(row));
  return result;
}

std::vector<std::string> Table::labels(std::string_view column, Where where) const {
  const Frame frame("Table::labels", where);
  std::vector<std::string> result = texts(column);
  for (Dim i = 0; i < size(); ++i) {
    result[i] = std::string(trimmed(result[i]));
    if (result[i].empty()) ColumnReader(cells(), column).refuse_cell(rows_[i], "is empty");
  }
  return result;
}

std::vector<double> Table::numbers(std::string_view column, Where where) const {
  const Frame frame("Table::numbers", where);
  const std::vector<std::string> written = labels(column);
  const ColumnReader reader(cells(), column);
  // The whole file decides, so that a number does not depend on which rows were selected.
  bool decimal_commas = false;
  for (const TableCells::Cell& cell : cells().cells) {
    decimal_commas |= reader.covers(cell) && has_decimal_comma(trimmed(cells().text_of(cell)));
  }
  std::vector<double> result;
  for (Dim i = 0; i < size(); ++i) {
    std::string cell = written[i];
    const bool has_other_mark = cell.find(decimal_commas ? '.' : ',') != std::string::npos;
    std::replace(cell.begin(), cell.end(), ',', '.');
    const std::optional<double> number = parse_number(cell);
    if (!number || has_other_mark) {
      const char* fault = has_several_marks(cell) ? "is not a number without marks for thousands"
                          : !number               ? "is not a number"
                          : decimal_commas ? "has a point, where other rows have decimal commas"
                                           : "could have a decimal comma or a mark for thousands";
      reader.refuse_cell(rows_[i], fmt::format("is {}, which {}", quoted_cell(written[i]), fault));
    }
    result.push_back(*number);
  }
  return result;
}

std::vector<std::vector<std::string>> Table::lists(std::string_view column, Where where) const {
  const Frame frame("Table::lists", where);
  const ColumnReader reader(cells(), column);
  reader.require_column();
  std::vector<std::vector<std::string>> result;
  for (const Dim row : rows_) {
    std::string_view rest = reader.text_in(row, true);
    const auto items = parse_list(rest);
    result.push_back(items.value_or(std::vector<std::string>()));
    while (!items && !rest.empty()) {
      const std::string_view item = rest.substr(0, rest.find_first_of(",;|"));
      if (!trimmed(item).empty()) result.back().emplace_back(trimmed(item));
      rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    }
  }
  return result;
}

std::vector<std::string> Table::raw(std::string_view column, Where where) const {
  const Frame frame("Table::raw", where);
  const ColumnReader reader(cells(), column);
  std::vector<std::string> result;
  for (const Dim row : rows_) {
    const TableCells::Cell* cell = reader.cell_in(row);
    result.emplace_back(cell != nullptr ? cells().text_of(*cell) : "");
  }
  return result;
}

bool Table::has_lists(std::string_view column) const {
  const ColumnReader reader(cells(), column);
  return std::any_of(cells().cells.begin(), cells().cells.end(), [&](const auto& cell) {
    return reader.covers(cell) && parse_list(cells().text_of(cell));
  });
}

Table Table::select(const std::vector<Dim>& rows, Where where) const {
  const Frame frame("Table::select", where);
  std::vector<Dim> chosen;
  for (const Dim row : rows) {
    require(row >= 0 && row < size(), "there is no row {} among {}", row, size());
    chosen.push_back(rows_[row]);
  }
  return {cells_, std::move(chosen)};
}

bool is_table(std::string_view text, const std::string& name,
              const std::vector<std::string>& columns, Where where) {
  const Frame frame("is_table", where);
  return suffix_of(name) || opens_with_json_object(text) || has_header(text, columns);
}

}  // namespace reel::train
