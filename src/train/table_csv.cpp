// CSV and TSV: finding the header, and with it the dialect, and then reading the rows under it.
#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "core/require.hpp"
#include "train/csv_reader.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {
namespace {

using train::TableOptions;

constexpr std::string_view delimiters = ",\t;|";
constexpr Dim most_rows_above_header = 20;

struct CsvHeader {
  CsvDialect dialect{};
  /// Without the unnamed columns at its end. The line is 0 if the file has no header.
  CsvRow row{};
};

void drop_blank_end(std::vector<std::string>& cells) {
  while (!cells.empty() && trimmed(cells.back()).empty()) cells.pop_back();
}

bool names_all(const CsvRow& row, const std::vector<std::string>& columns) {
  std::set<std::string> names;
  for (const std::string& cell : row.cells) names.insert(folded(cell));
  return std::all_of(columns.begin(), columns.end(),
                     [&](const std::string& column) { return names.contains(folded(column)); });
}

/// The first row that names `columns`, when cells are parted by `delimiter`.
std::optional<CsvHeader> header_under(char delimiter, std::string_view text,
                                      const TableOptions& options) {
  CsvDialect dialect{delimiter, options.quoted.value_or(true), true};
  CsvReader reader(text, dialect);
  for (Dim above = 0; above <= most_rows_above_header && reader.next(); ++above) {
    CsvRow row = reader.row();
    // Excel may name the delimiter on a line of its own.
    if (row.line == 1 && text.starts_with("sep=")) continue;
    if (options.header && !names_all(row, options.columns)) continue;
    drop_blank_end(row.cells);

    // A header with a space after each delimiter shows that the file is laid out with spaces.
    CsvReader raw(text, {delimiter, false, false});
    while (raw.next() && raw.row().line < row.line) {
    }
    std::vector<std::string> cells = raw.row().cells;
    drop_blank_end(cells);
    dialect.padded =
        cells.size() > 1 && std::all_of(cells.begin() + 1, cells.end(),
                                        [](auto& cell) { return cell.starts_with(' '); });
    return CsvHeader{dialect, row};
  }
  return std::nullopt;
}

/// The earliest header and then the widest wins, and `usual` breaks a tie. With no header, the
/// first row must be as wide as `options.columns`.
std::vector<CsvHeader> best_headers(std::string_view text, char usual,
                                    const TableOptions& options) {
  std::vector<CsvHeader> found;
  for (const char delimiter :
       options.delimiter != 0 ? std::string_view(&options.delimiter, 1) : delimiters) {
    if (auto header = header_under(delimiter, text, options)) found.push_back(*header);
  }
  const auto rank = [&](const CsvHeader& header) {
    const Dim width = std::ssize(header.row.cells);
    return std::tuple(header.row.line,
                      options.header ? -width : Dim{width != std::ssize(options.columns)},
                      header.dialect.delimiter != usual);
  };
  std::sort(found.begin(), found.end(), [&](auto& a, auto& b) { return rank(a) < rank(b); });
  while (!found.empty() && rank(found.back()) != rank(found.front())) found.pop_back();
  return found;
}

[[noreturn]] void refuse_header(std::string_view text, const std::string& name, char usual,
                                TableOptions options) {
  const std::vector<std::string> wanted = std::exchange(options.columns, {});
  const std::vector<CsvHeader> first = best_headers(text, usual, options);
  if (!first.empty()) {
    refuse("'{}' has no header with the columns {}; line {} has {}", name, listed(wanted),
           first[0].row.line, listed(first[0].row.cells));
  }
  CsvReader reader(text, {usual});
  reader.next();
  require(reader.fault().empty(), "'{}', line {}: {}", name, reader.row().line, reader.fault());
  refuse("'{}' is empty", name);
}

CsvHeader find_header(std::string_view text, const std::string& name, char usual,
                      const TableOptions& options) {
  std::vector<CsvHeader> headers = best_headers(text, usual, options);
  if (headers.empty()) refuse_header(text, name, usual, options);
  CsvHeader& header = headers[0];
  if (headers.size() > 1 && header.row.cells.size() > 1) {
    refuse("'{}', line {}: the delimiter could be {:?} or {:?}; name it, or quote the cells", name,
           header.row.line, header.dialect.delimiter, headers[1].dialect.delimiter);
  }
  if (!options.header) header.row = {0, options.columns};
  return header;
}

struct CsvReading {
  TableCells cells;
  /// With its line. Empty if the whole text was read.
  std::string fault{};
  /// The first row that has a cell with a line break, or 0.
  Dim line_of_break = 0;
};

/// Files that were joined repeat their header.
bool repeats(const CsvRow& row, const CsvRow& header) {
  const auto same = [](auto& a, auto& b) { return trimmed(a) == trimmed(b); };
  // In a single column, the name may as well be a value.
  return header.line > 0 && header.cells.size() > 1 &&
         std::equal(row.cells.begin(), row.cells.end(), header.cells.begin(), header.cells.end(),
                    same);
}

/// A row may lack cells at its end, but none of the first `needed`.
CsvReading read_rows(std::string_view text, const CsvHeader& header, std::size_t needed) {
  CsvReading reading;
  const std::size_t width = header.row.cells.size();
  CsvReader reader(text, header.dialect);
  while (reader.next()) {
    CsvRow row = reader.row();
    if (row.line <= header.row.line) continue;
    const std::size_t given = row.cells.size();
    drop_blank_end(row.cells);
    if (repeats(row, header.row)) continue;
    if (row.cells.size() > width || given < needed) {
      reading.fault = fmt::format(
          "line {}: the row has {} cells for the {} columns {}; a cell with {:?} or a line break "
          "needs quotes",
          row.line, given, width, listed(header.row.cells), header.dialect.delimiter);
      return reading;
    }
    reading.cells.add_row(row.line);
    for (std::size_t column = 0; column < std::min(given, width); ++column) {
      const std::string& cell = reader.row().cells[column];
      reading.cells.add_cell(static_cast<Dim>(column), cell);
      if (reading.line_of_break == 0 && cell.find('\n') != std::string::npos) {
        reading.line_of_break = row.line;
      }
    }
  }
  if (!reader.fault().empty()) {
    reading.fault = fmt::format("line {}: {}", reader.row().line, reader.fault());
  }
  return reading;
}

/// The cells up to the last of `columns`, or all if it names none.
std::size_t needed_cells(const CsvRow& header, const std::vector<std::string>& columns) {
  std::set<std::string> wanted;
  for (const std::string& column : columns) wanted.insert(folded(column));
  std::size_t needed = header.cells.size();
  while (!wanted.empty() && !wanted.contains(folded(header.cells[needed - 1]))) --needed;
  return needed;
}

}  // namespace

TableCells read_delimited(std::string_view text, const std::string& name, char usual,
                          const TableOptions& options) {
  CsvHeader header = find_header(text, name, usual, options);
  const std::size_t needed = needed_cells(header.row, options.columns);
  CsvReading reading = read_rows(text, header, needed);

  // Spreadsheets quote the cells of TSV, and most data sets do not.
  if (header.dialect.delimiter == '\t' && !options.quoted &&
      (!reading.fault.empty() || reading.line_of_break > 0)) {
    header.dialect.quoted = false;
    CsvReading plain = read_rows(text, header, needed);
    require(!reading.fault.empty() || !plain.fault.empty(),
            "'{}', line {}: a quote may open a cell of several lines, or be text; say whether the "
            "file is quoted, or save it as CSV",
            name, reading.line_of_break);
    if (plain.fault.empty()) reading = std::move(plain);
  }
  require(reading.fault.empty(), "'{}', {}", name, reading.fault);
  reading.cells.name = name;
  reading.cells.columns = header.row.cells;
  return std::move(reading.cells);
}

bool has_header(std::string_view text, const std::vector<std::string>& columns) {
  // In prose, a stray quote would have the whole text read as one cell.
  constexpr std::size_t opening_bytes = 1 << 20;
  return !columns.empty() &&
         !best_headers(text.substr(0, opening_bytes), ',', {.columns = columns}).empty();
}

}  // namespace reel::detail
