#include "io/scratch.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

using Cells = std::vector<std::string>;

struct DataFiles : Scratch {
  std::string file(const std::string& name, std::string_view text) const {
    write_file(folder + "/" + name, text);
    return folder + "/" + name;
  }
};

TEST_CASE_METHOD(DataFiles, "a table's texts are found by name, by contents or by flag") {
  const Cells want{"a good film", "no, not at all"};
  for (const char* text :
       {"id,Sentence,x\r\n1,a good film,2\r\n2,\"no, not at all\",3\r\n",
        "Reviews\n\nlabel;text\n1;a good film\n0;no, not at all\n",
        "a good film\t1\nno, not at all\t0\n", "good|a good film\ngood|no, not at all\n",
        "{\"review\": \"a good film\"}\n{\"review\": \"no, not at all\"}\n"}) {
    CAPTURE(text);
    CHECK(train::read_texts(file("t.tsv", text)).texts == want);
  }
  const std::string unclear = file("t.csv", "Said,Mood\n\nhello,glad\n");
  CHECK_REFUSED(train::read_texts(unclear), "give --text-column");
  CHECK(train::read_texts(unclear, {"said"}).lines == std::vector<Dim>{3});
  CHECK(train::read_texts(unclear, {"1", "2"}).pairs == Cells{"Mood", "glad"});
  CHECK_REFUSED(train::read_texts(unclear, {"3"}), "has no column");
  CHECK_REFUSED(train::read_texts(unclear, {"Said", "Said"}), "two roles");
  CHECK_REFUSED(train::read_texts(file("t.csv", "text\n")), "a header and no rows");
  CHECK(train::read_texts(file("t.csv", "hypothesis,premise\nb,a\n")).pairs == Cells{"b"});
}

TEST_CASE_METHOD(DataFiles, "blank rows among texts are reported, but not a cell's blank lines") {
  const auto all = train::read_texts(file("t.csv", "text\n\"a\n\n\"\nb\n\"\"\nc\n\n\n;\n\n"));
  CHECK(all.lines == std::vector<Dim>{2, 5, 7, 10});
  CHECK(all.blank_lines == std::vector<Dim>{6, 9});
}

TEST_CASE("a cell is a list in JSON, in Python's form or with marks between its items") {
  const auto table = train::Table::parse("x,y\n\"['a b', 'c']\",a; b|c\n[],\n", "t.csv");
  CHECK(table.has_lists("x"));
  CHECK_FALSE(table.has_lists("y"));
  CHECK(table.lists("x") == std::vector<Cells>{{"a b", "c"}, {}});
  CHECK(table.lists("y") == std::vector<Cells>{{"a", "b", "c"}, {}});
  const auto python = train::Table::parse(R"(x
"['5""', ""it's"", 'a\'""\xa0']")",
                                          "t.csv");
  CHECK(python.lists("x").at(0) == Cells{"5\"", "it's", "a'\"\u00A0"});
  const auto json = train::Table::parse(R"({"x": ["it's, so", 2], "y": [[]]})", "t.jsonl");
  CHECK(json.lists("x").at(0) == Cells{"it's, so", "2"});
  CHECK_REFUSED(json.lists("y"), "line 1");
}

TEST_CASE_METHOD(DataFiles, "tagged sentences are the same in each of their usual forms") {
  for (const char* text :
       {"#\tO\nAnna\tB-x\n\t\n=\tO", "token\ttag\r\n#\tO\t\r\nAnna\tB-x\r\n\r\n\r\n=\tO\r\n",
        "-DOCSTART- -X- O\n\n# SYM O\nAnna  NN B-x\n \n# id = 2\n= SYM O\n",
        "1\t#\t_\tO\t_\t_\t_\t_\t_\t_\n2-3\tAnnas\t_\t_\t_\t_\t_\t_\t_\t_\n"
        "2\tAnna\t_\tB-x\t_\t_\t_\t_\t_\t_\n\n1\t=\t_\tO\t_\t_\t_\t_\t_\t_\n",
        "id,tokens,ner_tags\n0,\"['#', 'Anna']\",\"['O', 'B-x']\"\n1,['='],['O']\n",
        "{\"tokens\":[\"#\",\"Anna\"],\"tags\":[\"O\",\"B-x\"]}\n{\"tokens\":[\"=\"],\"tags\":["
        "\"O\"]}"}) {
    CAPTURE(text);
    const auto sentences = train::read_tagged(holding(text));
    REQUIRE(sentences.size() == 2);
    CHECK(sentences[0].words == Cells{"#", "Anna"});
    CHECK(sentences[0].tags == Cells{"O", "B-x"});
    CHECK(sentences[1].words == Cells{"="});
  }
  CHECK(train::read_tagged(holding("a X O\n"), {.labels = {"2"}})[0].tags == Cells{"X"});
  CHECK_REFUSED(train::read_tagged(holding("1 a O\n2 b O\n\n1 c O\n")), "only counts the words");
  CHECK(train::read_tagged(holding("1 a O\n2 b O\n"), {.text = "2"})[0].words == Cells{"a", "b"});
  CHECK_REFUSED(train::read_tagged(holding("a\tO\n\nb\n")), "line 3: the line does not have");
  CHECK_REFUSED(train::read_tagged(holding("a,O\n")), "line 1: a line needs a word and its tag");
  CHECK_REFUSED(train::read_tagged(holding("\n")), "has no sentence");
  CHECK_REFUSED(train::read_tagged(holding(R"({"tokens":["a"],"tags":[]})")), "1 words and 0 tags");
  CHECK_REFUSED(train::read_tagged(holding(std::string(100'001, 'a'))), "limit of 100000 bytes");
}

TEST_CASE_METHOD(DataFiles, "questions come from SQuAD's JSON or from a table") {
  const std::string squad = R"({"data": [{"paragraphs": [{"context": "c", "qas": [
      {"question": "q", "answers": [{"text": "a"}, {"text": "b"}]},
      {"question": "r", "answers": []}]}]}]})";
  const std::string records =
      R"({"context": "c", "question": "q", "answers": {"text": ["a", "b"], "answer_start": [0, 1]}}
         {"context": "c", "question": "r", "answers": {"text": [], "answer_start": []}})";
  for (const std::string& text :
       {squad, records, std::string("context,answers,question\nc,\"['a','b']\",q\nc,[],r")}) {
    const train::Questions all = train::read_questions(holding(text));
    CHECK(all.questions == Cells{"q", "r"});
    CHECK(all.contexts == Cells{"c", "c"});
    CHECK(all.answers == std::vector<Cells>{{"a", "b"}, {}});
  }
  holding(R"({"data": [{"paragraphs": [{"context": "c", "qas": [{"question": "q"}]}]}]})");
  CHECK(train::read_questions(path).answers.empty());
  CHECK_REFUSED(train::read_questions(holding(R"({"data": [{"paragraphs": [7]}]})")),
                "$.data[0].paragraphs[0] needs the string \"context\"");
  std::string wide =
      R"({"data": [{"paragraphs": [{"context": ")" + std::string(200'000, 'c') + R"(", "qas": [0)";
  for (int i = 0; i < 5000; ++i) wide += ",0";
  CHECK_REFUSED(train::read_questions(holding(wide + "]}]}]}")), "over the limit");
}

}  // namespace
}  // namespace reel::test
