#include "io/scratch.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

using train::Table;
using Texts = std::vector<std::string>;

const train::TableOptions text_and_label{.columns = {"text", "label"}};

Table parsed(std::string_view text, const std::string& name = "t.csv") {
  return Table::parse(text, name, text_and_label);
}

TEST_CASE_METHOD(Scratch, "a table is the same however it was saved") {
  const std::vector<std::pair<std::string, std::string>> files{
      {"a.csv", "text,label\n\"Good, \"\"really\"\"\ngood\",pos\nça va; 5\" disk,neg\n"},
      {"a.CSV",
       "\xEF\xBB\xBFText,LABEL\r\n\"Good, \"\"really\"\"\r\ngood\",pos\r\n\r\n,\r\n"
       "\"ça va; 5\"\" disk\",neg"},
      {"a.csv",
       "sep=;\nlabel;text\npos;\"Good, \"\"really\"\"\ngood\"\nneg ;\"ça va; 5\"\" disk\"\n"},
      {"a.csv",
       "Reviews, March;;\n\n;\"text \";label;\n1;\"Good, \"\"really\"\"\ngood\";pos;\n"
       ";text;label\n2;\"ça va; 5\"\" disk\";neg;;\n"},
      {"a.csv",
       "text, label, note\n\"Good, \"\"really\"\"\ngood\" , \"pos\"\n ça va; 5\" disk, neg, x\n"},
      {"a.txt", "text\tlabel\n\"Good, \"\"really\"\"\ngood\"\tpos\nça va; 5\" disk\tneg\n"},
      {"a.JSONL", R"({"text": "Good, \"really\"\ngood", "label": "pos", "more": [1]})"
                  "\r\n\r\n"
                  R"({"Label": "neg", "text": "\u00e7a va; 5\" disk"})"},
      {"a", R"({"text": "Good, \"really\"\ngood", "label": "pos"})"
            "\n"
            R"({"label": "neg", "text": "ça va; 5\" disk"})"}};
  for (const auto& file : files) {
    CAPTURE(file.second);
    write_file(folder + "/" + file.first, file.second);
    const Table table = Table::read(folder + "/" + file.first, text_and_label);
    CHECK(table.texts("text") == Texts{"Good, \"really\"\ngood", "ça va; 5\" disk"});
    CHECK(table.labels("Label") == Texts{"pos", "neg"});
  }
}

TEST_CASE("a table knows its columns, and the line of each row") {
  const Table table = Table::parse("\nÉté|b\n\"1\n\n\"|2\n\n3| 4 \n", "t");
  CHECK(table.columns() == Texts{"Été", "b"});
  CHECK((table.has("e\u0301té") && !table.has("c")));
  CHECK(table.texts("b") == Texts{"2", " 4 "});
  CHECK(std::pair(table.line(0), table.line(1)) == std::pair<Dim, Dim>(3, 7));
  CHECK(table.select({1}).line(0) == 7);
  CHECK(parsed("text,label\ra,b\r\rc,d").line(1) == 4);
  CHECK(parsed("text,label\n").size() == 0);
  CHECK_REFUSED(table.select({2}), "no row 2 among 2");
  CHECK_REFUSED(table.texts("c"), R"(has no column "c", only "Été", "b")");
}

TEST_CASE("a file with no header has the columns that it is given") {
  const train::TableOptions options{.columns = {"a", "b", "score"}, .header = false};
  const Table table = Table::parse("x, y;z;4,75\na;b;1\n", "t.csv", {options.columns, false, ';'});
  CHECK(table.texts("a") == Texts{"x, y", "a"});
  CHECK(Table::parse("x, y\tz\t4.75\n", "t.csv", options).numbers("score") == std::vector{4.75});
  CHECK_REFUSED(Table::parse("a,b\n", "t.csv", options), "line 1: the row has 2 cells for the 3");
}

TEST_CASE("quotes in TSV are text if it can be read in no other way") {
  CHECK(parsed("text\tlabel\n\"Hi\" he said\ta\n\"open\tb\n", "t.tsv").texts("text") ==
        Texts{"\"Hi\" he said", "\"open"});
  const char* either = "label\ttext\na\t\"open\nb\tclose\"\n";
  CHECK_REFUSED(parsed(either, "t.tsv"), "line 2: a quote may open a cell of several lines");
  CHECK(Table::parse(either, "t.tsv", {.quoted = true}).size() == 1);
  CHECK(Table::parse(either, "t.tsv", {.quoted = false}).size() == 2);
}

TEST_CASE("a table that is broken or ambiguous is refused with the cause and the line") {
  CHECK_REFUSED(parsed("\n \n"), "'t.csv' is empty");
  CHECK_REFUSED(parsed("a;b\n1;2\n"),
                R"(no header with the columns "text", "label"; line 1 has "a", "b")");
  CHECK_REFUSED(parsed("text,label,\na,b\nc, d,e\n"),
                "line 3: the row has 3 cells for the 2 columns");
  CHECK_REFUSED(parsed("text,label\nbroken\nline,b\n"), "line 2: the row has 1 cells");
  CHECK_REFUSED(parsed("text,label\na,b\n\"open,b\nc,d\n"),
                "line 3: a quote opens a cell and is never");
  CHECK_REFUSED(parsed("text,label\n\"a\" b,c\n\"d\",e\n"), "line 2: a quoted cell goes on after");
  CHECK_REFUSED(parsed("text,label,text\na,b,c\n").texts("text"),
                "line 2: \"text\" is there twice");
  CHECK_REFUSED(parsed("text,label\na, \n").labels("label"), "line 2: \"label\" is empty");
  CHECK_REFUSED(Table::parse("a;b|c\n", "t.csv"), "line 1: the delimiter could be");
  CHECK(parsed("text,label,Text\na,b,c\n").texts("Text") == Texts{"c"});

  const std::string row = "{\"text\": \"a\", \"label\": 1}\n\n";
  CHECK(parsed(row).labels("label") == Texts{"1"});
  CHECK_REFUSED(parsed(row + "{\"text\": \"a\n" + row), "line 3: this is not JSON");
  CHECK_REFUSED(parsed("[" + row + "]"), "line 1: this starts a list");
  CHECK_REFUSED(parsed(row + "7"), "line 3: this is no object");
  CHECK_REFUSED(parsed("text,label\n", "t.jsonl"), "line 1: this is not JSON");
  CHECK_REFUSED(parsed(row + "{}").texts("text"), "line 3: \"text\" is missing");
  CHECK_REFUSED(parsed(row + R"({"text": null})").texts("text"), "line 3: \"text\" is null");
  CHECK_REFUSED(parsed(row + R"({"text": ["a"]})").texts("text"), "line 3: \"text\" is a list");
}

TEST_CASE("a table past a limit is refused") {
  CHECK_REFUSED(parsed("text,label\na,b" + std::string(20'000, ',')),
                "line 2: the row is over the limit of 16384");
  std::string keys;
  for (int i = 0; i < 17'000; ++i) keys += "{\"" + std::to_string(i) + "\":0}\n";
  CHECK_REFUSED(parsed(keys), "line 16385: the keys are over the limit");
  CHECK_REFUSED(parsed("{\"a\":1}\n{\"a\":" + std::string(100, '[')),
                "line 2: the JSON is nested over");
}

TEST_CASE("numbers may have decimal commas, unless they could mark thousands") {
  const auto numbers = [](const std::string& rows) {
    return Table::parse("x;y\n" + rows, "t").numbers("y");
  };
  CHECK(numbers("a; +1.5\na;-2e3\n") == std::vector{1.5, -2000.0});
  CHECK(numbers("a;1,250\na;0,5\na;3\n") == std::vector{1.25, 0.5, 3.0});
  CHECK_REFUSED(numbers("a;1\na;1,250\n"),
                "line 3: \"y\" is \"1,250\", which could have a decimal comma");
  CHECK_REFUSED(numbers("a;1.250\na;0,5\n"), "line 2: \"y\" is \"1.250\", which has a point");
  CHECK_REFUSED(numbers("a;4.5\na;1,234.5\n"),
                "line 3: \"y\" is \"1,234.5\", which is not a number without marks");
  for (const char* cell : {"nan", "1e999", "12%", "+-1", "1 2"}) {
    CHECK_REFUSED(numbers(std::string("a;") + cell), "is not a number");
  }
}

TEST_CASE("a table is told from prose by its suffix or its opening") {
  const Texts columns{"prompt", "completion"};
  CHECK(train::is_table("anything", "chat.JSONL", columns));
  CHECK(train::is_table("Prompt;completion\na;b\n", "data.txt", columns));
  CHECK(train::is_table("\n{\"messages\": []}\n", "data.txt", columns));
  CHECK(train::is_table("[\n {\"prompt\": 1}]", "data", columns));
  CHECK_FALSE(train::is_table("A prompt, completion and more.\n", "data.txt", columns));
  CHECK_FALSE(train::is_table("[1] \"Quoted\n{braces}\n", "my.csv.d/data", columns));
}

}  // namespace
}  // namespace reel::test
