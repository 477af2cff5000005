#pragma once

#include <string>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"

// The usual files of texts for an encoder. Each error names the file and the place.
namespace reel::train {

/// Which columns of a file to use: names, or numbers from 1 for a file with no header. Those that
/// are left empty are found by their usual names, or by what they hold.
struct TextColumns {
  std::string text{};
  /// The second text of a pair.
  std::string pair{};
  /// One column, or one of 0 and 1 for each of several labels.
  std::vector<std::string> labels{};
};

struct TableTexts {
  std::vector<std::string> texts{};
  /// Empty unless the table has pairs.
  std::vector<std::string> pairs{};
  /// Where each row starts in its file.
  std::vector<Dim> lines{};
  /// The last line of each run of blank rows before a text. Such rows are left out.
  std::vector<Dim> blank_lines{};
};

/// The texts of a table in CSV, TSV or JSON Lines, with or without a header.
TableTexts read_texts(const std::string& path, const TextColumns& columns = {}, Where where = {});

struct TaggedSentence {
  std::vector<std::string> words{};
  std::vector<std::string> tags{};
  /// Where it starts in its file.
  Dim line = 0;
};

/// A CoNLL file: a word on each line with its tag last, parted by tabs or spaces, and a blank line
/// after each sentence. Comments and -DOCSTART- are passed over, and CoNLL-U gives its parts of
/// speech. A table with the lists "tokens" and "tags" will do too.
std::vector<TaggedSentence> read_tagged(const std::string& path, const TextColumns& columns = {},
                                        Where where = {});

struct Questions {
  std::vector<std::string> questions{};
  std::vector<std::string> contexts{};
  /// The true answers to each. Empty if the file has none.
  std::vector<std::vector<std::string>> answers{};
};

/// SQuAD's JSON, or a table with a question, its context and perhaps its answers in each row.
Questions read_questions(const std::string& path, const TextColumns& columns = {},
                         Where where = {});

}  // namespace reel::train
