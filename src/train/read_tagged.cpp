// Sentences with a tag for each word: CoNLL's columns, or lists in a table.
#include <algorithm>
#include <utility>

#include "core/require.hpp"
#include "io/text.hpp"
#include "train/table_cells.hpp"
#include "train/text_table.hpp"

namespace reel::train {

using namespace detail;

namespace {

constexpr Dim most_words_in_sentence = 100'000;
constexpr std::size_t longest_conll_line = 100'000;
constexpr Dim conll_u_columns = 10;

/// Parted at tabs, or at spaces if there is no tab.
std::vector<std::string_view> conll_fields(std::string_view line) {
  const char mark = line.find('\t') != std::string_view::npos ? '\t' : ' ';
  std::vector<std::string_view> fields;
  while (!line.empty()) {
    const std::string_view field = line.substr(0, line.find(mark));
    if (mark == '\t' || !field.empty()) fields.push_back(trimmed(field));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
  }
  return fields;
}

/// "#" may also be a word, or start one.
bool is_conll_comment(std::string_view line) {
  return line.starts_with("# ") &&
         (line.find('=') != std::string_view::npos || line.starts_with("# id "));
}

class ConllReader {
 public:
  ConllReader(const std::string& path, const TextColumns& columns) : path_(path) {
    word_ = place_of(columns.text);
    tag_ = place_of(columns.labels.empty() ? "" : columns.labels[0]);
  }

  std::vector<TaggedSentence> read(std::string_view text) && {
    const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find(line_end));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      ++line_;
      require(line.size() <= longest_conll_line,
              "'{}', line {}: the line is over the limit of {} bytes", path_, line_,
              longest_conll_line);
      if (trimmed(line).empty() || line.starts_with("-DOCSTART-")) {
        is_in_sentence_ = false;
      } else if (is_in_sentence_ || !is_conll_comment(line)) {
        // A word that is a space leaves its line starting with a tab.
        add(conll_fields(line.substr(0, line.find_last_not_of(" \t\r") + 1)));
      }
    }
    return std::move(sentences_);
  }

 private:
  /// -1 if it is left open.
  static Dim place_of(const std::string& column) {
    require(column.empty() || column_number(column) > 0,
            "a CoNLL file's columns go by their numbers from 1, not {}", quoted_cell(column));
    return column_number(column) - 1;
  }

  /// The first line of words sets the layout. Returns whether it is a header.
  bool take_layout(const std::vector<std::string_view>& fields) {
    width_ = std::ssize(fields);
    is_conll_u_ = width_ == conll_u_columns && fields[0].starts_with('1');
    if (word_ < 0) word_ = is_conll_u_ ? 1 : 0;
    if (tag_ < 0) tag_ = is_conll_u_ ? 3 : width_ - 1;
    require(word_ != tag_ && std::max(word_, tag_) < width_,
            "'{}', line {}: a line needs a word and its tag, parted by a tab or a space", path_,
            line_);
    const std::string word = folded(fields[word_]);
    const std::string tag = folded(fields[tag_]);
    return (word.starts_with("word") || word.starts_with("token")) &&
           (tag.starts_with("label") || tag.ends_with("tag") || tag.ends_with("tags") ||
            tag == "ner");
  }

  void add(const std::vector<std::string_view>& fields) {
    if (width_ == 0 && take_layout(fields)) return;
    require(std::ssize(fields) == width_ && !fields[tag_].empty(),
            "'{}', line {}: the line does not have the first one's {} columns", path_, line_,
            width_);
    // "1-2" stands for the words that follow it, and "1.1" for none in the text.
    if (is_conll_u_ && fields[0].find_first_of("-.") != std::string_view::npos) return;
    if (!std::exchange(is_in_sentence_, true)) sentences_.push_back({.line = line_});
    TaggedSentence& sentence = sentences_.back();
    require(std::ssize(sentence.words) < most_words_in_sentence,
            "'{}', line {}: the sentence is over the limit of {} words; a blank line ends one",
            path_, sentence.line, most_words_in_sentence);
    sentence.words.emplace_back(fields[word_]);
    sentence.tags.emplace_back(fields[tag_]);
  }

  const std::string& path_;
  Dim word_ = -1;
  Dim tag_ = -1;
  Dim width_ = 0;
  Dim line_ = 0;
  bool is_conll_u_ = false;
  bool is_in_sentence_ = false;
  std::vector<TaggedSentence> sentences_;
};

/// Whether the second line has a list of strings, as when pandas has written the sentences.
bool has_list_under_header(std::string_view text) {
  text.remove_prefix(std::min(text.find('\n'), text.size()));
  const std::string_view row = text.substr(0, text.find('\n', 1));
  const std::size_t start = std::min(row.find("['"), row.find("[\""));
  return row.find(']', start) != std::string_view::npos;
}

std::vector<TaggedSentence> sentences_in_lists(const Table& table, const std::string& path,
                                               const TextColumns& asked) {
  const std::string words_key =
      asked.text.empty() ? first_column(table, "tokens words") : asked.text;
  const std::string tags_key =
      asked.labels.empty() ? first_column(table, "tags ner_tags labels") : asked.labels[0];
  require(table.has_lists(words_key) && table.has_lists(tags_key),
          "'{}' has {}; name its lists of words and tags with --text-column and --label-column",
          path, listed(table.columns()));
  std::vector<std::vector<std::string>> words = table.lists(words_key);
  std::vector<std::vector<std::string>> tags = table.lists(tags_key);
  std::vector<TaggedSentence> sentences;
  for (Dim row = 0; row < table.size(); ++row) {
    require(words[row].size() == tags[row].size(), "'{}', line {}: there are {} words and {} tags",
            path, table.line(row), words[row].size(), tags[row].size());
    if (words[row].empty()) continue;
    sentences.push_back({std::move(words[row]), std::move(tags[row]), table.line(row)});
  }
  return sentences;
}

/// Whether the words of each sentence are 1, 2, 3 and so on.
bool are_counters(const std::vector<TaggedSentence>& sentences) {
  return std::all_of(sentences.begin(), sentences.end(), [](const TaggedSentence& sentence) {
    for (std::size_t i = 0; i < sentence.words.size(); ++i) {
      if (sentence.words[i] != std::to_string(i + 1)) return false;
    }
    return true;
  });
}

}  // namespace

std::vector<TaggedSentence> read_tagged(const std::string& path, const TextColumns& columns,
                                        Where where) {
  const Frame frame("read_tagged", where);
  require(columns.pair.empty() && columns.labels.size() <= 1,
          "tagging takes one column of words and one of tags");
  const std::string text = read_limited_text(path, {.bytes = largest_table_bytes});
  std::vector<TaggedSentence> sentences =
      opens_with_json_object(text) || has_list_under_header(text)
          ? sentences_in_lists(Table::parse(text, path), path, columns)
          : ConllReader(path, columns).read(text);
  require(!sentences.empty(), "'{}' has no sentence", path);
  require(!columns.text.empty() || !are_counters(sentences),
          "the first column of '{}' only counts the words; give theirs with --text-column", path);
  return sentences;
}

}  // namespace reel::train
