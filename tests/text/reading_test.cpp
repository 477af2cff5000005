// Streams, JSON and limits. tests/io/text_test.cpp has the encodings and the ends of lines.
#include <sstream>

#include "io/json.hpp"
#include "io/scratch.hpp"
#include "io/text.hpp"

namespace reel::test {
namespace {

using namespace std::string_literals;
using detail::Json;
using detail::read_json;
using Lines = std::vector<std::string>;

/// A line that never ends.
class Endless : public std::streambuf {
  int_type underflow() override {
    setg(block_.data(), block_.data(), block_.data() + block_.size());
    return block_[0];
  }

  std::string block_ = std::string(1 << 16, 'a');
};

TEST_CASE_METHOD(Scratch, "a whole text has LF for CRLF and no byte-order mark") {
  CHECK(read_text(holding("\uFEFFa\r\n\r\r\nb\r")) == "a\n\r\nb\r");
}

TEST_CASE("a stream is read by the rules of a file, even if it is set to throw at its end") {
  std::istringstream wide("\xFF\xFEx\0\r\0\n\0y\0"s);
  wide.exceptions(std::ios::failbit | std::ios::badbit);
  CHECK(read_lines(wide, "input") == Lines{"x", "y"});
  std::istringstream legacy("a\ncaf\xE9 noir");
  CHECK_REFUSED(read_text(legacy, "standard input"), "'standard input', line 2: the byte 0xE9");
  std::istringstream failed("a");
  failed.setstate(std::ios::failbit);
  CHECK_REFUSED(read_lines(failed, "input"), "cannot read 'input'");
}

TEST_CASE("a character or a CRLF may straddle two blocks") {
  for (std::size_t size = 65'528; size <= 65'536; ++size) {
    const std::string start(size, 'a');
    std::istringstream stream(start + "😀\r\nb");
    CHECK((read_lines(stream, "input") == Lines{start + "😀", "b"}));
  }
}

TEST_CASE("a line over the limit is refused without waiting for its end", "[long]") {
  Endless endless;
  std::istream stream(&endless);
  CHECK_REFUSED(read_lines(stream, "input"), "line 1: the line is over the limit of 268435456");
}

TEST_CASE_METHOD(Scratch, "a text may be exactly as long as its limits") {
  using detail::read_limited_text;
  CHECK(read_limited_text(holding("abc\r\nabc"), {.line_bytes = 3}) == "abc\nabc");
  CHECK_REFUSED(read_limited_text(holding("abc\nabcd"), {.line_bytes = 3}), "line 2: the line is");
  CHECK(read_text_within(holding("a\nb\n"), 4) == "a\nb\n");
  CHECK_REFUSED(read_text_within(holding("a\nb\n\n"), 4), "over the limit of 4 bytes");
  CHECK_REFUSED(read_text_within(holding("a\r\nb\n"), 4), "over the limit of 4 bytes");
  // Eight bytes of UTF-16 become nine of UTF-8.
  CHECK_REFUSED(read_text_within(holding("\xFF\xFE\x2D\x4E\x2D\x4E\x2D\x4E"), 8),
                "limit of 8 bytes");
  CHECK_REFUSED(read_text_within(path, -1), "must not be negative");
}

TEST_CASE_METHOD(Scratch, "JSON may have a byte-order mark and CRLF") {
  CHECK((read_json(holding("\uFEFF[\r\n1]\r\n")) == Json::array({1})));
  CHECK((read_json(holding("\xFF\xFE[\0]\0"s)) == Json::array()));
}

TEST_CASE_METHOD(Scratch, "what is not JSON gets the file, the line and the likely cause") {
  CHECK_REFUSED(read_json(holding("[\n1,\n]")),
                "'" + path + "', line 3: this is not JSON: a last comma");
  CHECK_REFUSED(read_json(holding(" \n")), "the file is empty");
  CHECK_REFUSED(read_json(holding("{\"a\": \"b")), "cut short");
  CHECK_REFUSED(read_json(holding("{\n// note\n}")), "line 2: this is not JSON: comments");
  CHECK_REFUSED(read_json(holding("{'a': 1}")), "double quotes");
  CHECK_REFUSED(read_json(holding("<!DOCTYPE html>")), "web page");
  CHECK_REFUSED(read_json(holding("version https://example.org/v1\n")), "Git LFS");
  CHECK_REFUSED(read_json(holding("[1\n2]")), "line 2: this is not JSON: unexpected number");
  CHECK_REFUSED(read_json(holding("[1e999]")), "number overflow");
}

TEST_CASE_METHOD(Scratch, "JSON may nest 64 levels, and brackets in strings do not count") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(read_json(holding(nested(64))).is_array());
  CHECK_REFUSED(read_json(holding(nested(65))), "nested over the limit of 64");
  CHECK(read_json(holding("\"\\\"" + nested(65) + "\"")).is_string());
}

}  // namespace
}  // namespace reel::test
