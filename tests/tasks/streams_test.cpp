#include <sstream>

#include "io/scratch.hpp"

namespace reel::test {
namespace {

std::vector<std::string> all_lines(const std::string& path, Dim at_once) {
  LineReader reader(path);
  std::vector<std::string> lines;
  for (auto some = reader.next(at_once); !some.empty(); some = reader.next(at_once)) {
    lines.insert(lines.end(), some.begin(), some.end());
  }
  return lines;
}

TEST_CASE_METHOD(Scratch, "a LineReader gives the lines of read_lines, wherever its blocks end") {
  using namespace std::string_literals;
  for (const std::string& text : {""s, "\n"s, "a"s, "\xEF\xBB\xBFx\r\n\r\n\nb\rc\r"s,
                                  "\xFF\xFEx\0\r\0\n\0y\0"s, std::string(65535, 'a') + "\r\nb",
                                  std::string(65535, 'a') + "é\n" + std::string(140000, 'b'),
                                  std::string(65535, 'a') + "\n\n"}) {
    holding(text);
    CHECK(all_lines(path, 1) == read_lines(path));
    CHECK(all_lines(path, 3) == read_lines(path));
  }
}

TEST_CASE_METHOD(Scratch, "a LineReader names a fault's line, and reads no further than it must") {
  std::istringstream stream(std::string(200'000, '\n') + "caf\xE9 noir\n");
  LineReader reader(stream, "menu");
  CHECK(reader.next(1000).size() == 1000);
  CHECK(stream.tellg() == 65536);
  CHECK_REFUSED(reader.next(1'000'000), "'menu', line 200001: the byte 0xE9");
  CHECK_REFUSED(all_lines(holding("a\rb\r"), 5), "end with CR alone");
  CHECK_REFUSED(LineReader(folder + "/absent"), "No such file");
}

TEST_CASE_METHOD(Scratch, "a MatrixWriter's file appears whole, when it is finished") {
  const Tensor values = normal(Key(1), {1005, 3});
  holding("older");
  MatrixWriter writer(path, "x", 3);
  writer.add(slice(values, 0, 0, 5));
  CHECK_REFUSED(writer.add(zeros({2, 4})), "[count, 3]");
  writer.add(cast(slice(values, 0, 5, 1005), DType::f64));
  CHECK(bytes() == "older");
  CHECK_REFUSED(writer.finish({{"note", std::string(2000, 'a')}}), "limit of 1024 bytes");
  CHECK_REFUSED(writer.finish({{"reel.crc32", "0"}}), "is reserved");
  CHECK(writer.finish({{"note", "é"}}) == 1005);
  CHECK(load_metadata(path).at("note") == "é");
  CHECK(same_bits(load(path).at("x"), values));
  CHECK_REFUSED(writer.add(values), "finished");

  MatrixWriter(path, "x", 3).add(values);
  CHECK(file_count() == 1);
  CHECK(MatrixWriter(path, "none", 3).finish() == 0);
  CHECK(load(path).at("none").shape() == Shape{0, 3});
  CHECK_REFUSED(MatrixWriter("/dev/null", "x", 3), "not a pipe or a device");
}

}  // namespace
}  // namespace reel::test
