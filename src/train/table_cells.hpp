#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reel/train/table.hpp"

// What the readers of each format fill, and a Table looks into.
namespace reel::detail {

constexpr std::size_t largest_table_bytes = 2'000'000'000;
/// As in Excel.
constexpr Dim most_table_columns = 16'384;

/// Rows hold only the cells that they have, so memory follows the file's size whatever its shape.
struct TableCells {
  /// The text of a list or an object is its JSON.
  enum class Kind : std::uint8_t { text, null, list, nested };
  struct Cell {
    /// Where its text lies in `text`.
    std::size_t start;
    std::uint32_t size;
    std::uint16_t column;
    Kind kind;
  };
  struct Row {
    Dim line;
    std::size_t first_cell;
  };

  void add_row(Dim line) { rows.push_back({line, cells.size()}); }
  /// Adds to the last row.
  void add_cell(Dim column, std::string_view contents, Kind kind = Kind::text);

  std::span<const Cell> cells_of(Dim row) const;
  std::string_view text_of(const Cell& cell) const {
    return std::string_view(text).substr(cell.start, cell.size);
  }

  /// The file's, for messages.
  std::string name{};
  std::vector<std::string> columns{};
  std::vector<Row> rows{};
  std::vector<Cell> cells{};
  std::string text{};
};

/// Without spaces, tabs, line breaks and no-break spaces at its ends.
std::string_view trimmed(std::string_view text);
/// The finite number that the whole text spells, with a decimal point.
std::optional<double> parse_number(std::string_view text);
/// What a column's name is compared by: trimmed, case-folded and normalised.
std::string folded(std::string_view name);
/// The start of a text in quotes and on one line, for a message.
std::string quoted_cell(std::string_view text);
/// The same for the first few names.
std::string listed(const std::vector<std::string>& names);

// table_csv.cpp. `usual` is the delimiter that the file's suffix suggests.
TableCells read_delimited(std::string_view text, const std::string& name, char usual,
                          const train::TableOptions& options);
bool has_header(std::string_view text, const std::vector<std::string>& columns);

// table_json.cpp
TableCells read_json_lines(std::string_view text, const std::string& name);
/// The items of a list of strings or numbers, as JSON or Python writes it. Nothing for other text.
std::optional<std::vector<std::string>> parse_list(std::string_view text);
/// Whether the text opens as an object with a key does, alone or in a list.
bool opens_with_json_object(std::string_view text);

}  // namespace reel::detail
