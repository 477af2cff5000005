// Questions with their contexts: SQuAD's JSON, or a table.
#include "core/require.hpp"
#include "io/json.hpp"
#include "io/text.hpp"
#include "train/table_cells.hpp"
#include "train/text_table.hpp"

namespace reel::train {

using namespace detail;

namespace {

/// Each question gets a copy of its paragraph, so a small file could ask for any memory.
constexpr std::size_t most_context_bytes = 1'000'000'000;

/// A value of a SQuAD file, with the way to it for messages.
struct SquadNode {
  const Json& value;
  const std::string& path;
  std::string place;

  std::string text(const char* key) const {
    require(value.contains(key) && value[key].is_string(), "'{}': {} needs the string \"{}\"", path,
            place, key);
    return value[key].get<std::string>();
  }

  std::vector<SquadNode> list(const char* key) const {
    require(value.contains(key) && value[key].is_array(), "'{}': {} needs the list \"{}\"", path,
            place, key);
    std::vector<SquadNode> items;
    for (const Json& item : value[key]) {
      items.push_back({item, path, fmt::format("{}.{}[{}]", place, key, items.size())});
    }
    return items;
  }
};

Questions questions_of_squad(std::string_view text, const std::string& path) {
  require(text.size() <= largest_json_bytes, "'{}' is over the limit of {} bytes", path,
          largest_json_bytes);
  const Json root = parse_json(text, path);
  Questions all;
  std::size_t bytes = 0;
  bool has_answers = false;
  for (const SquadNode& article : SquadNode{root, path, "$"}.list("data")) {
    for (const SquadNode& paragraph : article.list("paragraphs")) {
      const std::string context = paragraph.text("context");
      const std::vector<SquadNode> questions = paragraph.list("qas");
      bytes += context.size() * questions.size();
      require(bytes <= most_context_bytes,
              "'{}': the contexts, counted for each question, are over the limit of {} bytes", path,
              most_context_bytes);
      for (const SquadNode& question : questions) {
        all.questions.push_back(question.text("question"));
        all.contexts.push_back(context);
        all.answers.emplace_back();
        if (!question.value.contains("answers")) continue;
        has_answers = true;
        for (const SquadNode& answer : question.list("answers")) {
          all.answers.back().push_back(answer.text("text"));
        }
      }
    }
  }
  require(!all.questions.empty(), "'{}' has no question", path);
  if (!has_answers) all.answers.clear();
  return all;
}

Questions questions_of_table(const TextTable& found) {
  Questions all{found.texts(found.columns.text), found.texts(found.columns.pair)};
  if (found.columns.labels.empty()) return all;
  const std::string& column = found.columns.labels[0];
  if (found.table.has_lists(column)) {
    all.answers = found.table.lists(column);
  } else {
    for (const std::string& answer : found.texts(column)) all.answers.push_back({answer});
  }
  return all;
}

}  // namespace

Questions read_questions(const std::string& path, const TextColumns& columns, Where where) {
  const Frame frame("read_questions", where);
  const std::string text = read_limited_text(path, {.bytes = largest_table_bytes});
  // Within a string of JSON, these quotes would have backslashes.
  const bool is_squad = opens_with_json_object(text) &&
                        text.find("\"data\"") != std::string::npos &&
                        text.find("\"paragraphs\"") != std::string::npos;
  if (is_squad) return questions_of_squad(text, path);
  return questions_of_table(parse_text_table(text, path, columns, Needs::context));
}

}  // namespace reel::train
