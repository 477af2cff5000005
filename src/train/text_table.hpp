#pragma once

#include "reel/train/datasets.hpp"
#include "reel/train/table.hpp"

// Finding the columns of texts and labels in a table.
namespace reel::detail {

/// What a task needs beside a text.
enum class Needs { nothing, label, pair_or_label, context };

struct TextTable {
  std::string path;
  train::Table table;
  /// Those that the table lacks are empty.
  train::TextColumns columns;
  /// A text that an embedding should be far from.
  std::string negative{};

  /// No texts for a column that the table lacks.
  std::vector<std::string> texts(const std::string& column) const {
    return column.empty() ? std::vector<std::string>() : table.texts(column);
  }
  /// Which columns these are, for the user to see.
  std::string describe() const;
};

/// `text` is the file's. Throws, asking for the flags, where the choice would be a mere guess.
TextTable parse_text_table(std::string_view text, const std::string& path,
                           const train::TextColumns& asked, Needs needs);
TextTable read_text_table(const std::string& path, const train::TextColumns& asked, Needs needs);

/// A table, less any title above a header that has one of `firsts` and one of `seconds`. Those are
/// names parted by spaces.
train::Table read_under_title(const std::string& path, std::string_view firsts,
                              std::string_view seconds);

/// The lines of a text on each line. Throws if they end with CR alone, as a LineReader does.
std::vector<std::string> texts_on_lines(const std::string& text, const std::string& path);

/// Whether a file with texts alone is a table, and not a text on each line.
bool is_text_table(std::string_view text, const std::string& path);

/// A column's number from 1, or 0 if `name` is none.
Dim column_number(const std::string& name);

/// The first of `names`, which are parted by spaces, that the table has. Empty if there is none.
std::string first_column(const train::Table& table, std::string_view names);

}  // namespace reel::detail
