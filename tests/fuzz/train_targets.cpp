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
  for (const auto& [ids, first_target] : train::read_examples(folder + "/rows", model, tokenizer)) {
    insist(first_target > 0 && first_target < std::ssize(ids), "each example has a target");
  }
}

}  // namespace

std::vector<Target> train_targets() {
  return {{"table", table_seeds, read_table}, {"jsonl", example_seeds, read_token_examples}};
}

}  // namespace reel::fuzz
