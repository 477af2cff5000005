#include <algorithm>
#include <map>
#include <random>

#include "io/scratch.hpp"

namespace reel::test {
namespace {

using Ids = std::vector<Dim>;
using Texts = std::vector<std::string>;

Texts tokens_of(const Tokenizer& tokenizer, std::string_view text) {
  Texts tokens;
  for (const Dim id : tokenizer.encode(text)) tokens.push_back(tokenizer.token(id));
  return tokens;
}

/// The merged tokens, by counting every pair anew for each merge. `words` hold letters alone.
Texts learn_slowly(const Texts& words, int merges) {
  Texts tokens;
  for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
  std::vector<Ids> spelt;
  for (const std::string& word : words) spelt.emplace_back(word.begin(), word.end());
  for (int step = 0; step < merges; ++step) {
    std::map<std::pair<Dim, Dim>, int> counts;
    for (const Ids& word : spelt) {
      for (std::size_t i = 1; i < word.size(); ++i) counts[{word[i - 1], word[i]}] += 1;
    }
    const auto by_count = [](const auto& a, const auto& b) { return a.second < b.second; };
    const auto [left, right] = std::max_element(counts.begin(), counts.end(), by_count)->first;
    for (Ids& word : spelt) {
      for (std::size_t i = 1; i < word.size(); ++i) {
        if (word[i - 1] != left || word[i] != right) continue;
        word[i - 1] = std::ssize(tokens);
        word.erase(word.begin() + i);
      }
    }
    tokens.push_back(tokens[left] + tokens[right]);
  }
  return {tokens.begin() + 256, tokens.end()};
}

TEST_CASE("training learns the same merges as counting every pair anew") {
  std::mt19937 random(1);
  Texts words(300);
  for (std::string& word : words) {
    for (auto size = random() % 14; size > 0; --size) word += "aaabc"[random() % 5];
  }
  const Tokenizer tokenizer = Tokenizer::train(words, {.merges = 200});
  Texts learned;
  for (Dim id = 256; id < tokenizer.size(); ++id) learned.push_back(tokenizer.token(id));
  CHECK(learned == learn_slowly(words, 200));
}

TEST_CASE("a tie goes to the lowest ids, whatever the order of the texts") {
  CHECK(Tokenizer::train({"ab", "cd"}, {.merges = 1}).token(256) == "ab");
  CHECK(Tokenizer::train({"cd", "ab"}, {.merges = 1}).token(256) == "ab");
  CHECK(Tokenizer::train({"ac", "ab"}, {.merges = 1}).token(256) == "ab");
  for (const char* text : {"ab cd", "cd ab"}) {
    CHECK(Tokenizer::train({text}, {.merges = 1, .add_prefix_space = true}).token(256) == "Ġa");
  }
}

TEST_CASE("of overlapping pairs, the leftmost merges") {
  CHECK(tokens_of(Tokenizer::train({"aa"}), "aaa") == Texts{"aa", "a"});
}

TEST_CASE("training stays within words, and stops when each is one token") {
  const Tokenizer tokenizer = Tokenizer::train({"to be, to be"});
  CHECK(tokens_of(tokenizer, "to be, to be") == Texts{"to", "Ġbe", ",", "Ġto", "Ġbe"});
  CHECK(tokenizer.size() == 256 + 4);
  CHECK(Tokenizer::train({}).size() == 256);
}

TEST_CASE_METHOD(Scratch, "merges that hold a newline, a space or # survive saving") {
  std::string text;
  for (int i = 0; i < 5; ++i) text += "a b\n#\r\n#version  \n\n\n\"\\";
  const Tokenizer tokenizer = Tokenizer::train({text});
  CHECK(tokenizer.contains("ĊĊ"));
  tokenizer.save(path);
  CHECK(Tokenizer::load(path).encode(text) == tokenizer.encode(text));
  CHECK(Tokenizer::load(path).decode(tokenizer.encode(text)) == text);
}

TEST_CASE_METHOD(Scratch, "text gives a special token only if asked to, also after saving") {
  const Tokenizer trained = Tokenizer::train({}, {.special_tokens = {"<pad>", "<e>", "<é>"}});
  trained.save(path);
  for (const Tokenizer& tokenizer : {trained, Tokenizer::load(path)}) {
    const Ids ids = tokenizer.encode("x<e>y<é>", {.match_special = true});
    CHECK(ids == Ids{3 + 'x', 1, 3 + 'y', 2});
    CHECK(tokenizer.decode(ids) == "x<e>y<é>");
    CHECK(tokenizer.decode(ids, {.skip_special = true}) == "xy");
    CHECK(tokens_of(tokenizer, "x<e>y") == Texts{"x", "<", "e", ">", "y"});
  }
}

TEST_CASE("no merge spells a special token") {
  const Tokenizer tokenizer = Tokenizer::train({"END", "END"}, {.special_tokens = {"END"}});
  CHECK(tokens_of(tokenizer, "END") == Texts{"EN", "D"});
}

TEST_CASE("a prefix space makes the first word like the others, and is decoded away") {
  const Tokenizer tokenizer = Tokenizer::train({"go go"}, {.add_prefix_space = true});
  CHECK(tokens_of(tokenizer, "go go") == Texts{"Ġgo", "Ġgo"});
  CHECK(tokenizer.encode("").empty());
  for (const char* text : {"go", " go", "  ", "\n"}) {
    CHECK(tokenizer.decode(tokenizer.encode(text)) == text);
  }
}

TEST_CASE("encoding keeps a byte-order mark, a CR and a zero byte") {
  const Tokenizer tokenizer = Tokenizer::train({});
  const std::string text("\uFEFFa\r\n\0", 7);
  CHECK(tokenizer.encode(text) == Ids{0xEF, 0xBB, 0xBF, 'a', '\r', '\n', 0});
  CHECK(tokenizer.decode(tokenizer.encode(text)) == text);
}

TEST_CASE("a stream gives each character when its last byte arrives") {
  TextStream stream(Tokenizer::train({}));
  Texts pieces;
  for (const Dim byte : {0xC3, 0xA9, 0xF0, 0x9F, 0x98, 0x80}) pieces.push_back(stream.push(byte));
  CHECK(pieces == Texts{"", "é", "", "", "", "😀"});
  CHECK(stream.finish().empty());
}

TEST_CASE("bytes that form no character decode to U+FFFD, and hide nothing after them") {
  const Tokenizer tokenizer = Tokenizer::train({});
  CHECK(tokenizer.decode({0xE9}) == "\uFFFD");
  CHECK(tokenizer.decode({0xF0, 0x9F, 'x', 0x80}) == "\uFFFDx\uFFFD");
  CHECK(tokenizer.decode({0xED, 0xA0, 0x80}) == "\uFFFD\uFFFD\uFFFD");
}

TEST_CASE("text that is not UTF-8 is refused with its offset") {
  const Tokenizer tokenizer = Tokenizer::train({});
  CHECK_REFUSED(tokenizer.encode("caf\xE9"), "Tokenizer::encode: the byte 0xE9 at offset 3");
  for (const char* text : {"\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    CHECK_REFUSED(tokenizer.encode(text), "at offset 0 is not UTF-8");
  }
  CHECK_REFUSED(Tokenizer::train({"a", "ab\xFF"}), "texts[1] is not UTF-8 at offset 2");
}

TEST_CASE("200,000 letters or newlines train, encode and decode") {
  for (const char c : {'a', '\n'}) {
    const std::string text(200'000, c);
    const Tokenizer tokenizer = Tokenizer::train({text}, {.merges = 6});
    const Ids ids = tokenizer.encode(text);
    CHECK(ids.size() == 200'000 / 64);
    CHECK((tokenizer.decode(ids) == text));
  }
}

TEST_CASE("unknown ids and tokens, and bad options, are refused") {
  const Tokenizer tokenizer = Tokenizer::train({});
  CHECK_REFUSED(tokenizer.decode({1, 256}), "Tokenizer::decode: no token has the id 256");
  CHECK_REFUSED(tokenizer.token(-1), "no token has the id -1");
  CHECK_REFUSED(tokenizer.token(Dim{1} << 32), "no token has the id");
  CHECK_REFUSED(tokenizer.id("ab"), "there is no token 'ab'");
  CHECK_REFUSED(Tokenizer::train({}, {.merges = -1}), "must not be negative");
  CHECK_REFUSED(Tokenizer::train({}, {.special_tokens = {""}}), "not empty");
  CHECK_REFUSED(Tokenizer::train({}, {.special_tokens = {"<e>", "<e>"}}), "given twice");
  CHECK_REFUSED(Tokenizer::train({}, {.special_tokens = {"a"}}), "also the token of a byte");
}

}  // namespace
}  // namespace reel::test
