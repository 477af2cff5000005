#include <cmath>

#include "io/checksum.hpp"
#include "io/scratch.hpp"

using namespace reel;
using namespace reel::test;
using namespace std::string_literals;

namespace {

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string file_of(const std::string& header, const std::string& data = "") {
  return bytes_of<std::size_t>({header.size()}) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

const NamedTensors& small_tensors() {
  static const NamedTensors tensors{{"b", i64({7})}, {"a", f32({1, 2})}};
  return tensors;
}

// The checksum was computed apart from reel, with Python's zlib.
const std::string small_metadata =
    R"("__metadata__":{"note":"hi","reel.crc32":"f5d07f4d","reel.format":"1"})";

}  // namespace

TEST_CASE_METHOD(Scratch, "every dtype, shape and layout comes back with the same bits") {
  const NamedTensors tensors{
      {"f32", f32({-0.0F, 1e-45F, std::nanf(""), 3})},
      {"f64", f64({0.1, -infinity}, {2, 1})},
      {"i64", i64({std::numeric_limits<Dim>::min(), 1})},
      {"bool", from_values<bool>({true, false, true})},
      {"bf16", cast(f32({1.5F, -3e38F, 0}), DType::bf16)},
      {"scalar", full({}, 5)},
      {"empty", zeros({2, 0, 3})},
      {"transposed", transpose(f32({0, 1, 2, 3, 4, 5}, {2, 3}))},
      {"expanded", expand(flip(f32({1, 2}), 0), {3, 2})},
      {"a \"naïve\"\nname", variable(normal(Key(1), {301, 257}))},
  };
  save(tensors, path);
  const NamedTensors loaded = load(path);
  REQUIRE(loaded.size() == tensors.size());
  for (const NamedTensor& saved : tensors) CHECK(same_bits(loaded.at(saved.name), saved.tensor));
  CHECK(loaded.at("transposed").to_vector<float>() == std::vector<float>{0, 3, 1, 4, 2, 5});
  CHECK(std::is_sorted(loaded.begin(), loaded.end(),
                       [](const auto& a, const auto& b) { return a.name < b.name; }));
}

TEST_CASE_METHOD(Scratch, "version 1 of the format is written byte for byte") {
  save(small_tensors(), path, {.metadata = {{"note", "hi"}}});
  std::string header = "{" + small_metadata +
                       R"(,"a":{"data_offsets":[8,16],"dtype":"F32","shape":[2]},)"
                       R"("b":{"data_offsets":[0,8],"dtype":"I64","shape":[1]}})";
  while (header.size() % 8 != 0) header += ' ';
  CHECK(bytes() == file_of(header, bytes_of<Dim>({7}) + bytes_of<float>({1, 2})));
  CHECK(load_metadata(path) == Metadata{{"note", "hi"}});
}

TEST_CASE_METHOD(Scratch, "a file that another tool laid out afresh still verifies") {
  holding(file_of("{\n\t" + entry("b", "I64", "1", "8,16") + " ,\r\n" +
                      entry("a", "F32", "2", "0,8") + "," + small_metadata + "}\n",
                  bytes_of<float>({1, 2}) + bytes_of<Dim>({7})));
  CHECK(same_bits(load(path).at("b"), i64({7})));
}

TEST_CASE_METHOD(Scratch, "data need not be aligned, and a file need have no tensors") {
  const std::string header = "{" + entry("x", "F32", "1", "0,4") + "} ";
  REQUIRE(header.size() == 55);
  CHECK(same_bits(load(holding(file_of(header, bytes_of<float>({2.5F})))).at("x"), f32({2.5F})));

  CHECK(load(holding(file_of(R"({"__metadata__":{"k":"v"}})"))).empty());
  CHECK(load_metadata(path) == Metadata{{"k", "v"}});
  CHECK(load(holding(file_of("{}"))).empty());
  CHECK(load(holding(file_of(R"({"__metadata__":null})"))).empty());
  save({}, path);
  CHECK(load(path).empty());
}

TEST_CASE_METHOD(Scratch, "a file cut at any length, or with a byte added, is refused by name") {
  save(small_tensors(), path);
  const std::string whole = bytes();
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_REFUSED(load(holding(whole.substr(0, length))), "'" + path + "' is damaged");
  }
  CHECK_REFUSED(load(holding(whole + '\0')), "need 16 bytes, but 17 follow");
}

TEST_CASE_METHOD(Scratch, "no flipped bit changes the tensors unnoticed") {
  save(small_tensors(), path, {.metadata = {{"note", "hi"}}});
  const std::string whole = bytes();
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
    NamedTensors loaded;
    const std::string message = error_of([&] { loaded = load(holding(damaged)); });
    CAPTURE(bit, message);
    if (message != "no error") {
      CHECK(message.find(path) != std::string::npos);
      continue;
    }
    for (const auto& saved : small_tensors()) CHECK(same_bits(loaded.at(saved.name), saved.tensor));
  }
}

TEST_CASE_METHOD(Scratch, "an edited file fails its checksum, unless verify is off") {
  save(small_tensors(), path, {.metadata = {{"note", "hi"}}});
  const std::string whole = bytes();
  holding(whole.substr(0, whole.size() - 4) + bytes_of<float>({9}));
  CHECK_REFUSED(load(path), "does not match its checksum");
  CHECK(same_bits(load(path, {.verify = false}).at("a"), f32({1, 9})));

  holding(std::string(whole).replace(whole.find("hi"), 2, "ho"));
  CHECK_REFUSED(load(path), "does not match its checksum");
}

TEST_CASE_METHOD(Scratch, "a header that breaks the format is refused with the reason") {
  const std::string x = entry("x", "F32", "1", "0,4");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not JSON"},
      {"{" + x + "}\0"s, "not JSON"},
      {"{" + entry("\xFF", "F32", "1", "0,4") + "}", "not JSON"},
      {"[]", "not a JSON object"},
      {"4", "not a JSON object"},
      {"{" + x + "," + x + "}", "'x' is named twice"},
      {R"({"__metadata__":{"k":"a","k":"b"}})", "'k' is named twice"},
      {R"({"__metadata__":{"k":1}})", "the metadata 'k' is not a string"},
      {R"({"__metadata__":[]})", "metadata is not an object"},
      {R"({"x":3})", "'x' has no dtype"},
      {R"({"x":{"dtype":"F32"}})", "as its shape"},
      {R"({"x":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}", "too deeply"},
      {"{" + entry("x", "F32", "-1", "0,4") + "}", "as its shape"},
      {"{" + entry("x", "F32", "1.0", "0,4") + "}", "as its shape"},
      {"{" + entry("x", "F32", "1", "0,18446744073709551615") + "}", "as its data_offsets"},
      {"{" + entry("x", "F32", "1", "4,0") + "}", "not a start and an end"},
      {"{" + entry("x", "F32", "1", "4") + "}", "not a start and an end"},
      {"{" + entry("x", "F32", "2", "0,4") + "}", "needs 8 bytes but has 4"},
      {"{" + entry("x", "F32", "4611686018427387905", "0,4") + "}", "too large"},
      {"{" + x + "," + entry("y", "F32", "0,4294967296,4294967296", "4,4") + "}", "too large"},
      {"{" + entry("x", "F32", "1000000000000", "0,4000000000000") + "}", "but 4 follow"},
      {"{" + entry("x", "F32", "1,1,1,1,1,1,1,1,1,1,1,1,1", "0,4") + "}", "13 axes"},
      {"{" + entry("x", "BOOL", "3", "1,4") + "}", "starts at 1 instead of 0"},
      {"{" + x + "," + entry("y", "BOOL", "2", "2,4") + "}", "starts at 2 instead of 4"},
      {"{" + entry("x", "BOOL", "4", "0,4") + "}", "a byte other than 0 and 1"},
      {"{" + x + R"(,"__metadata__":{"reel.format":"one"}})", "its format version is 'one'"},
  };
  for (const auto& [header, reason] : cases) {
    holding(file_of(header, "data"));
    const std::string wanted = reason;
    CHECK_REFUSED(load(path), wanted);
    CHECK_REFUSED(load(path), path);
  }
}

TEST_CASE_METHOD(Scratch, "a newer format version is refused as such") {
  holding(file_of(R"({"__metadata__":{"reel.format":"2"}})"));
  CHECK_REFUSED(load(path), "format version 2, and this reel reads up to version 1");
  CHECK_REFUSED(load_metadata(path), "use a newer reel");
}

TEST_CASE_METHOD(Scratch, "a dtype that reel lacks is refused by name, but the metadata is read") {
  const std::string dtype = GENERATE("C32", "F4");
  holding(file_of("{" + entry("w", dtype, "2", "0,4") + R"(,"__metadata__":{"k":"v"}})", "data"));
  CHECK_REFUSED(load(path), "'w' in '" + path + "' is " + dtype);
  CHECK(load_metadata(path).at("k") == "v");
}

TEST_CASE_METHOD(Scratch, "what is not a safetensors file is named for what it is") {
  CHECK_REFUSED(load(path), "cannot read '" + path + "': No such file");
  CHECK_REFUSED(load(folder), "it is a folder");
  CHECK_REFUSED(load(holding("PK\3\4\0\0\10\10"s)), "as torch.save writes");
  CHECK_REFUSED(load(holding("version 1 of a pointer")), "Git LFS pointer");
}

TEST_CASE_METHOD(Scratch, "what the format cannot hold is refused, and no file is left") {
  CHECK_REFUSED(save({}, path, {.metadata = {{"reel.format", "9"}}}), "is reserved");
  CHECK_REFUSED(save({}, path, {.metadata = {{"k", "\xE9"}}}), "must be UTF-8");
  CHECK_REFUSED(save({{"__metadata__", ones({1})}}, path), "no tensor may be named");
  CHECK(file_count() == 0);
}

TEST_CASE("the checksum is the standard CRC-32, however its input is divided") {
  const std::string_view text = "123456789";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    detail::Checksum checksum;
    checksum.add_bytes(text.substr(0, cut));
    checksum.add_bytes(text.substr(cut));
    CHECK(checksum.digits() == "cbf43926");
  }
}

TEST_CASE_METHOD(Scratch, "each plain dtype of the format is read, and saved as it was") {
  struct Stored {
    const char* name;
    std::string bytes;
    double value;
  };
  for (const auto& [name, data, value] : std::vector<Stored>{{"I8", "\xFE", -2},
                                                             {"U8", "\xFE", 254},
                                                             {"I16", "\xFE\xFF", -2},
                                                             {"U16", "\xFE\xFF", 65534},
                                                             {"I32", "\xFE\xFF\xFF\xFF", -2},
                                                             {"U32", "\0\0\0\x80"s, 0x1p31},
                                                             {"U64", "\0\0\0\0\1\0\0\0"s, 0x1p32},
                                                             {"F16", "\0\xC1"s, -2.5},
                                                             {"F8_E5M2", "\xC1", -2.5},
                                                             {"F8_E4M3", "\x7E", 448}}) {
    const std::string stored = entry("w", name, "1", "0," + std::to_string(data.size()));
    const NamedTensors tensors =
        load(holding(file_of("{" + stored + "}", data)), {.widen_f16 = false});
    CHECK(tensors.at("w").item<double>() == value);
    save(tensors, path);
    CHECK(bytes().ends_with(data));
    CHECK(bytes().find("\""s + name + '"') != std::string::npos);
  }
}

TEST_CASE_METHOD(Scratch,
                 "a file, a checkpoint folder and an error that were moved from still work") {
  // NOLINTBEGIN(bugprone-use-after-move,performance-move-const-arg)
  save(small_tensors(), path);
  TensorFile file(path);
  const TensorFile other_file = std::move(file);
  CHECK(same_bits(file.read("a"), other_file.read("a")));
  CheckpointFolder checkpoints(folder);
  const CheckpointFolder other_checkpoints = std::move(checkpoints);
  checkpoints.save({}, {});
  CHECK(other_checkpoints.files().size() == 1);
  Error error("place", "reason");
  const Error other_error = std::move(error);
  CHECK(std::string(error.reason()) == other_error.reason());
  // NOLINTEND(bugprone-use-after-move,performance-move-const-arg)
}
