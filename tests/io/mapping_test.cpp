#include <sstream>

#include "io/scratch.hpp"
#include "reel/extend.hpp"

using namespace reel;
using namespace reel::test;

namespace {

/// The path of the file that is mapped at an address, if there is one.
std::string file_behind(const void* address) {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  for (const std::string& line : read_lines("/proc/self/maps")) {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> start >> dash >> end;
    if (start <= place && place < end) return line.substr(std::min(line.find('/'), line.size()));
  }
  return "";
}

std::string file_behind(const Tensor& x) { return file_behind(read_host<float>(x).data()); }

NamedTensors large_tensors(Dim seed) {
  return {{"a", normal(Key(seed), {40, 100})},
          {"b", cast(normal(Key(seed + 1), {3001}), DType::f16)},
          {"small", ones({3})}};
}

}  // namespace

TEST_CASE_METHOD(Scratch, "a mapped tensor lies over its file, for as long as it lives") {
  const NamedTensors saved = large_tensors(1);
  save(saved, path);
  CHECK(file_behind(load(path).at("a")).empty());

  NamedTensors mapped = load(path, {.map = true, .widen_f16 = false});
  for (const NamedTensor& entry : saved) CHECK(same_bits(mapped.at(entry.name), entry.tensor));
  CHECK(file_behind(mapped.at("a")) == path);
  mapped = {};
  CHECK(read_text("/proc/self/maps").find(path) == std::string::npos);

  const Tensor rows = TensorFile(path, {.map = true}).read("a", 7, 33);
  CHECK(file_behind(rows) == path);
  CHECK(same_bits(rows, slice(saved.at("a"), 0, 7, 33)));
}

TEST_CASE_METHOD(Scratch, "f16 is widened unless one asks for it, mapped or not") {
  const Tensor half = large_tensors(1).at("b");
  save({{"b", half}}, path);
  const TensorFile file(path, {.map = GENERATE(false, true)});
  CHECK(file.dtype("b") == DType::f16);
  CHECK(same_bits(file.read("b"), cast(half, DType::f32)));
}

TEST_CASE_METHOD(Scratch, "a write to a mapped tensor reaches neither the file nor another read") {
  const Tensor saved = large_tensors(1).at("a");
  save({{"a", saved}}, path);
  const std::string before = bytes();
  const TensorFile file(path, {.map = true});
  const Tensor first = file.read("a");
  const Tensor second = file.read("a");
  assign(first, 5);
  CHECK(all(first == 5).item<bool>());
  CHECK(same_bits(second, saved));
  CHECK(bytes() == before);
}

TEST_CASE_METHOD(Scratch, "saving over a mapped file leaves its tensors as they were") {
  save(large_tensors(1), path);
  const NamedTensors mapped = load(path, {.verify = false, .map = true});
  save({{"other", ones({1})}}, path);
  CHECK(same_bits(mapped.at("a"), large_tensors(1).at("a")));

  save(large_tensors(5), path);
  save(load(path, {.map = true}), path);
  CHECK(same_bits(load(path).at("a"), large_tensors(5).at("a")));
}

TEST_CASE_METHOD(Scratch, "a mapped file's damage is found, and so is a cut since it was opened") {
  save(large_tensors(1), path);
  const TensorFile file(path, {.map = true});
  std::string damaged = bytes();
  std::filesystem::resize_file(path, 1000);
  CHECK_REFUSED(file.read("a"), "shrank");
  damaged[damaged.size() / 2] ^= 1;
  CHECK_REFUSED(load(holding(damaged), {.map = true}), "does not match its checksum");
}

TEST_CASE_METHOD(Scratch, "a token file is mapped and sliced, even one larger than memory") {
  holding(std::string_view("\1\0\xFF\xFF\3\1\0\0", 8));
  CHECK(map_tokens(path).to_vector<Dim>() == std::vector<Dim>{1, 65535, 259, 0});
  CHECK(map_tokens(path, DType::i32).to_vector<Dim>() == std::vector<Dim>{-65535, 259});

  constexpr Dim sparse_bytes = Dim{200} << 30;
  std::filesystem::resize_file(path, sparse_bytes);
  const Tensor tokens = map_tokens(path);
  CHECK(tokens.shape() == Shape{sparse_bytes / 2});
  const Tensor picked = index_select(tokens, 0, i64({2, tokens.numel() - 1}));
  CHECK(same_bits(cast(picked, DType::i64), i64({259, 0})));
  CHECK(same_bits(cast(slice(tokens, 0, 1, 3), DType::i64), i64({65535, 259})));
}

TEST_CASE_METHOD(Scratch, "what is not a token file of that dtype is refused") {
  CHECK_REFUSED(map_tokens(holding("abc")), "has 3 bytes, which is no whole number of u16 tokens");
  CHECK_REFUSED(map_tokens(holding("\x93NUMPY\1\1")), "is a .npy file");
  CHECK_REFUSED(map_tokens(path, DType::f32), "an integer dtype, not f32");
  CHECK(map_tokens(holding("")).numel() == 0);
}
