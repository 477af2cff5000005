#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel {

namespace detail {
struct TableCells;
}

namespace train {

struct TableOptions {
  /// The columns that the file must have. The header is the first row that names them all, so a
  /// title may stand above it. With none, the header is the first row that is not blank.
  std::vector<std::string> columns{};
  /// Whether CSV or TSV has a header. If not, `columns` names all its cells, in their order.
  bool header = true;
  /// With 0 it is the one of comma, tab, semicolon and bar that the header uses.
  char delimiter = 0;
  /// Whether a quote at a cell's start opens a quoted cell. By default it does, but not in a TSV
  /// file that can only be read with its quotes as text.
  std::optional<bool> quoted{};
};

/// The rows of a CSV, TSV or JSON Lines file, without the blank ones. A column's name matches in
/// any letter case. A table is immutable and cheap to copy. Each error names the file and the line.
class Table {
 public:
  /// Accepts the encodings of `read_text`.
  static Table read(const std::string& path, const TableOptions& options = {}, Where where = {});
  /// The same for a text from `read_text`. `name` is its file's, or what messages should call it.
  static Table parse(std::string_view text, const std::string& name,
                     const TableOptions& options = {}, Where where = {});

  /// The number of rows.
  Dim size() const { return static_cast<Dim>(rows_.size()); }
  /// The names as the file spells them.
  std::vector<std::string> columns() const;
  bool has(std::string_view column) const;
  /// The line of the file on which a row starts, counted from 1, for messages of your own.
  Dim line(Dim row, Where where = {}) const;

  /// A column's cells, with their spaces. Throws if a row lacks the cell, or if its JSON has null,
  /// a list or an object there.
  std::vector<std::string> texts(std::string_view column, Where where = {}) const;
  /// The same without spaces at the ends. Throws if a cell is empty.
  std::vector<std::string> labels(std::string_view column, Where where = {}) const;
  /// Finite numbers. The column may have decimal commas, unless each could mark thousands.
  std::vector<double> numbers(std::string_view column, Where where = {}) const;
  /// Each cell as a list: one of JSON, or else its text parted at commas, semicolons and bars. An
  /// empty cell has no items.
  std::vector<std::vector<std::string>> lists(std::string_view column, Where where = {}) const;
  /// Each cell as it is written, also if it is a list or an object. It is empty if it is null or
  /// missing.
  std::vector<std::string> raw(std::string_view column, Where where = {}) const;
  /// Whether some row has a list of JSON, or of Python, in this column.
  bool has_lists(std::string_view column) const;

  /// The given rows, in the given order.
  Table select(const std::vector<Dim>& rows, Where where = {}) const;

 private:
  Table(std::shared_ptr<const detail::TableCells> cells, std::vector<Dim> rows);
  const detail::TableCells& cells() const;

  std::shared_ptr<const detail::TableCells> cells_;
  std::vector<Dim> rows_;
};

/// Whether a text is meant as a table, and not as prose: `name` has a table's suffix, or the text
/// opens with JSON objects, or with a header that has all of `columns`.
bool is_table(std::string_view text, const std::string& name,
              const std::vector<std::string>& columns, Where where = {});

}  // namespace train
}  // namespace reel
