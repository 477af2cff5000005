#include "io/scratch.hpp"

using namespace reel;
using namespace reel::test;
using namespace std::string_literals;
using Lines = std::vector<std::string>;

namespace {

template <class Unit>
std::string encoded(const std::basic_string<Unit>& text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (std::size_t k = 0; k < sizeof unit; ++k) {
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof unit - 1 - k : k)));
    }
  }
  return bytes;
}

}  // namespace

TEST_CASE_METHOD(Scratch, "lines end at LF alone, and lose one CR before it") {
  CHECK(read_lines(holding("a\u2028b\xC2\x85"
                           "c\rd\r\ne")) == Lines{"a\u2028b\xC2\x85"
                                                  "c\rd",
                                                  "e"});
  CHECK(read_lines(holding("a\r\r\n")) == Lines{"a\r"});
}

TEST_CASE_METHOD(Scratch, "empty lines count, and a last newline adds none") {
  CHECK(read_lines(holding("a\n\r\nb\n")) == Lines{"a", "", "b"});
  CHECK(read_lines(holding("a\n\nb")) == Lines{"a", "", "b"});
  CHECK(read_lines(holding("\n")) == Lines{""});
  CHECK(read_lines(holding("")).empty());
}

TEST_CASE_METHOD(Scratch, "a byte-order mark is not part of the first line") {
  CHECK(read_lines(holding("\uFEFFa\na")) == Lines{"a", "a"});
  CHECK(read_lines(holding("\uFEFF")).empty());
  CHECK(read_lines(holding("a\n\uFEFFa")) == Lines{"a", "\uFEFFa"});
}

TEST_CASE_METHOD(Scratch, "UTF-16 and UTF-32 give the same lines as UTF-8") {
  const bool big_endian = GENERATE(false, true);
  // One byte of U+010A is that of LF, and the emoji needs two units of UTF-16.
  const Lines lines{"é\u010A", "😀"};
  CHECK(read_lines(holding(encoded(u"\uFEFFé\u010A\r\n😀"s, big_endian))) == lines);
  CHECK(read_lines(holding(encoded(U"\uFEFFé\u010A\r\n😀"s, big_endian))) == lines);

  std::u16string wide = u"\uFEFF";
  std::string narrow;
  for (int i = 0; i < 20'000; ++i) {
    wide += u"a😀";
    narrow += "a😀";
  }
  CHECK((read_lines(holding(encoded(wide, big_endian))) == Lines{narrow}));
}

TEST_CASE_METHOD(Scratch, "bytes that are not text get the file, the line and the likely cause") {
  CHECK_REFUSED(read_lines(holding("one\ncaf\xE9 au lait\n")),
                "'" + path + "', line 2: the byte 0xE9 is not UTF-8; the file is probably in a");
  CHECK_REFUSED(read_lines(holding("a\nb\n\xF0\x9F")), "line 3: the byte 0xF0");
  CHECK_REFUSED(read_lines(path), "probably cut short");
  CHECK_REFUSED(read_lines(holding(encoded(u"ab\n"s, false))), "UTF-16 without a byte-order mark");
  CHECK_REFUSED(read_lines(holding("\x1F\x8B\10\0"s)), "compressed with gzip");
  CHECK_REFUSED(read_lines(holding(encoded(u"\uFEFFa\nb"s, false) + 'c')),
                "line 2: the bytes are not UTF-16LE");
  CHECK_REFUSED(read_lines(holding(encoded(u"\uFEFF\xD800z"s, true))),
                "line 1: the bytes are not UTF-16BE");
}

TEST_CASE_METHOD(Scratch, "overlong forms, surrogates and numbers beyond Unicode are not UTF-8") {
  for (const char* text : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\x80"}) {
    CHECK_REFUSED(read_lines(holding(text)), "is not UTF-8");
  }
}

TEST_CASE_METHOD(Scratch, "a missing file or a folder is not an empty text") {
  CHECK_REFUSED(read_lines(path), "read_lines: cannot read '" + path + "': No such file");
  CHECK_REFUSED(read_lines(folder), "Is a directory");
}
