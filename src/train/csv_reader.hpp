#pragma once

#include <csv.h>

#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "reel/shape.hpp"

namespace reel::detail {

struct CsvDialect {
  char delimiter = ',';
  bool quoted = true;
  /// Whether spaces around a cell are layout, as in `a, "b"`, and not part of it.
  bool padded = false;
};

struct CsvRow {
  /// Where it starts.
  Dim line = 0;
  std::vector<std::string> cells{};
};

/// The rows of a text, one at a time and without the blank ones, through libcsv.
class CsvReader {
 public:
  CsvReader(std::string_view text, const CsvDialect& dialect);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;
  ~CsvReader() { csv_free(&parser_); }

  /// False at the end of the text, and at a fault.
  bool next();
  const CsvRow& row() const { return row_; }
  /// What is wrong with the row, if anything.
  const std::string& fault() const { return fault_; }

 private:
  void read_row();
  void feed(std::string_view line);
  static void end_cell(void* bytes, std::size_t size, void* self);
  static void end_row(int terminator, void* self);

  std::string_view rest_;
  /// LF, or CR for a text that has no LF.
  char line_end_;
  Dim lines_read_ = 0;
  csv_parser parser_{};
  CsvRow row_;
  bool has_row_ended_ = false;
  std::string fault_;
  /// An exception must not pass through libcsv.
  std::exception_ptr thrown_;
};

}  // namespace reel::detail
