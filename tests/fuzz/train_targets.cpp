#include "reel/reel.hpp"
#include "reel/train.hpp"
#include "targets.hpp"

namespace reel::fuzz {
namespace {

std::vector<Files> table_seeds(const std::string& /*scratch*/) {
  return {{{"t.csv", "Title\n\nText,label,x\n\"a,\n\"\"b\"\"\",1.5\n5\" disk,2,\n"}},
          {{"t.csv", "sep=;\rlabel; text\r4,75; \"a\"\r"}},
          {{"t.tsv", "text\tlabel\n\"a\" b\t1\n"}},
          {{"t.jsonl", "{\"text\":\"a\",\"label\":1}\n\n{\"Text\":\"b\",\"label\":2,\"x\":[]}"}}};
}

void read_table(const std::string& folder) {
  for (const auto& file : read_folder(folder)) {
    const std::string path = folder + "/" + file.first;
    const std::vector<std::string> columns{"text", "label"};
    train::is_table(read_text(path), path, columns);
    for (const train::TableOptions& options : {train::TableOptions{}, {columns, false}}) {
      try {
        train::Table::read(path, options);
      } catch (const Error&) {
        // The seeds are for the reading below.
      }
    }
    const train::Table table = train::Table::read(path, {columns});
    insist(std::ssize(table.texts("text")) == table.size(), "each row has a text");
    for (Dim row = 1; row < table.size(); ++row) {
      insist(table.line(row) >= table.line(row - 1), "rows are in the file's order");
    }
    table.numbers("label");
  }
}

std::vector<Files> example_seeds(const std::string& /*scratch*/) {
  const std::string row = R"({"prompt":"the reel","completion":" turns","more":[{"a":1}]})";
  return {{{"rows", row + "\r\n\r\n" + row}},
          {{"rows", "prompt,completion\n\"a,\",b<|endoftext|>\n,\n"}},
          {{"rows", "plain text\n"}}};
}

void read_token_examples(const std::string& folder) {
  const std::string gpt2 = REEL_SOURCE_DIR "/tests/reference/pretrained/gpt2";
  static const nn::Pretrained model = nn::Pretrained::load(gpt2);
  static const Tokenizer tokenizer = Tokenizer::load(gpt2);
  for (const auto& [ids, first_target, gaps, source] :
       train::read_examples(folder + "/rows", model, tokenizer)) {
    insist(first_target > 0 && first_target < std::ssize(ids), "each example has a target");
  }
}

std::vector<Files> text_table_seeds(const std::string& scratch) {
  std::vector<Files> seeds = table_seeds(scratch);
  seeds.push_back({{"t.csv", "a red cat,one blue dog,2.5\r\nthe fish,a cat,\"4,5\"\r\n"}});
  seeds.push_back({{"t.csv", "premise,hypothesis,labels\na,b,\"['x', 1]\"\nc,d,x;y\n"}});
  return seeds;
}

void read_text_table(const std::string& folder) {
  for (const auto& file : read_folder(folder)) {
    const std::string path = folder + "/" + file.first;
    const train::TableTexts all = train::read_texts(path);
    insist(all.texts.size() == all.lines.size() &&
               (all.pairs.empty() || all.pairs.size() == all.texts.size()),
           "each row has its texts");
    if (file.second.find("labels") == std::string::npos) continue;
    const train::Table table = train::Table::read(path);
    if (table.has_lists("labels")) table.lists("labels");
  }
}

std::vector<Files> tagged_seeds(const std::string& /*scratch*/) {
  return {{{"t", "token\ttag\nAnna\tB-x\n#\tI-x\n\t\nsat\tO\n"}},
          {{"t", "-DOCSTART- -X- O\n\n# id = 1\nAnna NN S-x\r\n"}},
          {{"t", "1-2\ta\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\t_\tX\t_\t_\t_\t_\t_\t_\n"}},
          {{"t", R"({"tokens":["a","b"],"tags":[0,"B-x"]})"}}};
}

void read_tagged_file(const std::string& folder) {
  for (const train::TaggedSentence& sentence : train::read_tagged(folder + "/t")) {
    insist(!sentence.words.empty() && sentence.words.size() == sentence.tags.size(),
           "each word has a tag");
    const F1 scores = entity_f1({sentence.tags}, {sentence.tags});
    insist(scores.precision == scores.recall, "tags agree with themselves");
  }
}

std::vector<Files> question_seeds(const std::string& /*scratch*/) {
  return {
      {{"t.json",
        R"({"data":[{"paragraphs":[{"context":"c","qas":[{"question":"q","answers":[{"text":"the a."}]}]}]}]})"}},
      {{"t.csv", "question,context,answer\nq,c,a\n"}}};
}

void read_question_file(const std::string& folder) {
  for (const auto& file : read_folder(folder)) {
    const auto [questions, contexts, answers] = train::read_questions(folder + "/" + file.first);
    insist(questions.size() == contexts.size(), "each question has a context");
    if (!answers.empty()) answer_scores(questions, answers);
  }
}

}  // namespace

std::vector<Target> train_targets() {
  return {{"table", table_seeds, read_table},
          {"jsonl", example_seeds, read_token_examples},
          {"columns", text_table_seeds, read_text_table},
          {"conll", tagged_seeds, read_tagged_file},
          {"squad", question_seeds, read_question_file}};
}

}  // namespace reel::fuzz
