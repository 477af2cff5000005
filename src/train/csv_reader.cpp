#include "train/csv_reader.hpp"

#include <algorithm>
#include <new>

#include "core/require.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {

CsvReader::CsvReader(std::string_view text, const CsvDialect& dialect)
    : rest_(text), line_end_(text.find('\n') == std::string_view::npos ? '\r' : '\n') {
  csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&parser_, dialect.delimiter);
  // UTF-8 never has this byte.
  if (!dialect.quoted) csv_set_quote(&parser_, 0xFF);
  if (!dialect.padded) csv_set_space_func(&parser_, [](unsigned char) { return 0; });
}

bool CsvReader::next() {
  const auto is_blank = [](const std::string& cell) { return trimmed(cell).empty(); };
  while (!rest_.empty() && fault_.empty()) {
    read_row();
    if (thrown_) std::rethrow_exception(thrown_);
    if (fault_.empty() && !std::all_of(row_.cells.begin(), row_.cells.end(), is_blank)) return true;
  }
  return false;
}

// libcsv counts no lines, so it is given one at a time.
void CsvReader::read_row() {
  row_.line = lines_read_ + 1;
  row_.cells.clear();
  has_row_ended_ = false;
  while (!has_row_ended_ && !rest_.empty() && fault_.empty()) {
    const auto is_end = [](char c) { return c == '\n' || c == '\r'; };
    const std::size_t size = std::find_if(rest_.begin(), rest_.end(), is_end) - rest_.begin();
    const std::string_view line = rest_.substr(0, size + 1);
    rest_.remove_prefix(line.size());
    if (line.back() == line_end_) ++lines_read_;
    feed(line);
  }
  if (!has_row_ended_ && fault_.empty() && csv_fini(&parser_, end_cell, end_row, this) != 0) {
    fault_ = "a quote opens a cell and is never closed";
  }
}

void CsvReader::feed(std::string_view line) {
  const auto parse = [&](std::size_t size) {
    // libcsv grows its buffer by a fixed step, which would take quadratic time over a long cell.
    csv_set_blk_size(&parser_, std::max(csv_get_buffer_size(&parser_), size));
    const std::size_t parsed = csv_parse(&parser_, line.data(), size, end_cell, end_row, this);
    if (parsed < size && csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    line.remove_prefix(parsed);
  };
  for (parse(line.size()); !line.empty(); parse(line.size())) {
    if (parser_.quoted != 0) {
      fault_ = "a quoted cell goes on after its closing quote; double each quote within it";
      return;
    }
    // Strict parsing stops at a quote within an unquoted cell too, as in 5" disk. That one is text.
    const auto strict = static_cast<unsigned char>(csv_get_opts(&parser_));
    csv_set_opts(&parser_, CSV_REPALL_NL);
    parse(1);
    csv_set_opts(&parser_, strict);
    if (line.empty()) return;
  }
}

void CsvReader::end_cell(void* bytes, std::size_t size, void* self) {
  auto& reader = *static_cast<CsvReader*>(self);
  try {
    if (std::ssize(reader.row_.cells) < most_table_columns) {
      reader.row_.cells.emplace_back(std::string_view(static_cast<const char*>(bytes), size));
    } else if (reader.fault_.empty()) {
      reader.fault_ = fmt::format("the row is over the limit of {} cells", most_table_columns);
    }
  } catch (...) {
    reader.thrown_ = std::current_exception();
  }
}

void CsvReader::end_row(int /*terminator*/, void* self) {
  static_cast<CsvReader*>(self)->has_row_ended_ = true;
}

}  // namespace reel::detail
