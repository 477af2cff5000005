#include <sys/resource.h>
#include <unistd.h>

#include <ctime>

#include "io/json.hpp"
#include "io/scratch.hpp"
#include "support/sanitized.hpp"

namespace reel::test {
namespace {

// A sanitizer maps memory for itself as it goes.
constexpr bool can_cap_memory = !is_sanitized;

/// While it lives, the process has so much more address space, and 20 seconds more of CPU time.
class Capped {
 public:
  explicit Capped(rlim_t mebibytes = 32) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &memory_);
    getrlimit(RLIMIT_CPU, &time_);
    const rlimit memory{pages * getpagesize() + (mebibytes << 20), memory_.rlim_max};
    const rlimit time{static_cast<rlim_t>(std::clock() / CLOCKS_PER_SEC + 20), time_.rlim_max};
    if (can_cap_memory) REQUIRE(setrlimit(RLIMIT_AS, &memory) == 0);
    REQUIRE(setrlimit(RLIMIT_CPU, &time) == 0);
  }
  Capped(const Capped&) = delete;
  Capped& operator=(const Capped&) = delete;
  ~Capped() {
    setrlimit(RLIMIT_AS, &memory_);
    setrlimit(RLIMIT_CPU, &time_);
  }

 private:
  rlimit memory_{};
  rlimit time_{};
};

std::string length_of(std::uint64_t bytes) {
  return {reinterpret_cast<const char*>(&bytes), sizeof bytes};
}

std::string with_header(const std::string& json) { return length_of(json.size()) + json; }

std::string repeated(const std::string& text, std::size_t times) {
  std::string all;
  for (std::size_t i = 0; i < times; ++i) all += text;
  return all;
}

struct EndlessLine : std::streambuf {
  int_type underflow() override {
    setg(block.data(), block.data(), block.data() + block.size());
    return block[0];
  }
  std::string block = std::string(1 << 16, 'a');
};

TEST_CASE_METHOD(Scratch, "a header over the limit is refused unread, though the file is as long") {
  std::filesystem::resize_file(holding(length_of(100'000'001)), 200'000'000);
  const Capped capped;
  CHECK_REFUSED(load(path), "over the limit of 100000000");
}

TEST_CASE_METHOD(Scratch, "sizes that the file does not bear out cost no memory") {
  const Capped capped;
  CHECK_REFUSED(load(holding(length_of(99'000'000) + "{}")), "within its header");
  const std::string terabyte =
      R"({"x":{"dtype":"BOOL","shape":[1000000000000],"data_offsets":[0,1000000000000]}})";
  CHECK_REFUSED(load(holding(with_header(terabyte))), "but 0 follow the header");
}

TEST_CASE_METHOD(Scratch, "nesting a million deep is refused, in a header and in a JSON file") {
  const std::string nested =
      R"({"x":)" + std::string(1'000'000, '[') + std::string(1'000'000, ']') + "}";
  const Capped capped;
  CHECK_REFUSED(load(holding(with_header(nested))), "nested too deeply");
  CHECK_REFUSED(detail::read_json(holding(nested)), "over the limit of 64 levels");
}

TEST_CASE_METHOD(Scratch, "a shape with millions of axes is refused before it is stored") {
  holding(with_header(R"({"x":{"dtype":"F32","data_offsets":[0,4],"shape":[1)" +
                      repeated(",1", 3'000'000) + "]}}") +
          "four");
  const Capped capped;
  CHECK_REFUSED(load(path), "limit of " + std::to_string(Shape::max_rank));
}

TEST_CASE("text that never ends is refused, as a line or as JSON", "[long]") {
  EndlessLine line;
  std::istream stream(&line);
  const Capped capped(1024);
  CHECK_REFUSED(read_lines(stream, "endless"), "over the limit of 268435456 bytes");
  CHECK_REFUSED(read_text(stream, "endless"), "over the limit of 268435456 bytes");
  CHECK_REFUSED(read_lines("/dev/zero"), "a zero byte is not text");
  CHECK_REFUSED(detail::read_json("/dev/zero"), "a zero byte is not text");
}

TEST_CASE_METHOD(Scratch, "a JSON file over the limit is refused without being parsed", "[long]") {
  std::ofstream file(path);
  const std::string megabyte = repeated("0,", 500'000);
  file << '[';
  for (int i = 0; i < 100; ++i) file << megabyte;
  file.close();
  const Capped capped(256);
  CHECK_REFUSED(detail::read_json(path), "over the limit of 100000000 bytes");
}

}  // namespace
}  // namespace reel::test
