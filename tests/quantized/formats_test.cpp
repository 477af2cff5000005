#include "quantized/formats.hpp"

#include "io/scratch.hpp"

namespace reel::test {
namespace {

NamedTensors oracle_blocks() { return load(REEL_SOURCE_DIR "/tests/reference/quantized.gguf"); }

TEST_CASE("blocks of any bytes decode as in the gguf package") {
  const NamedTensors oracle = oracle_blocks();
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    const Tensor blocks = oracle.at(to_string(dtype));
    REQUIRE(blocks.dtype() == dtype);
    CHECK(distance(decoded(blocks), oracle.at(to_string(dtype) + ".values")) == 0);
  }
}

TEST_CASE("blocks of 32 are encoded to the bytes that the gguf package gives, or better") {
  const NamedTensors oracle = oracle_blocks();
  for (const DType dtype : quantized_dtypes) {
    if (block_length(dtype) != 32 || dtype == DType::q8_0) continue;
    CAPTURE(dtype);
    CHECK(same_blocks(cast(oracle.at("values"), dtype), oracle.at(to_string(dtype) + ".encoded")));
  }
  // This one tries several scales.
  const Tensor& values = oracle.at("values");
  CHECK(relative_error(decoded(cast(values, DType::q8_0)), values) <
        relative_error(decoded(oracle.at("q8_0.encoded")), values));
}

TEST_CASE("the K-quants lose less than the plain formats of as many bits") {
  const Tensor values = normal(Key(1), {16, 512});
  const auto loss = [&](DType dtype) {
    return relative_error(decoded(cast(values, dtype)), values);
  };
  CHECK(loss(DType::q4_k) < 0.85 * loss(DType::q4_0));
  CHECK(loss(DType::q5_k) < 0.87 * loss(DType::q5_0));
  CHECK(loss(DType::q6_k) < 0.018);
}

TEST_CASE("constant, tiny, huge and not finite values are encoded without a fault") {
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    CHECK(distance(decoded(zeros({3, 256}, {dtype})), zeros({3, 256})) == 0);
    for (const double value : {1.0, -3.0}) {
      CHECK_CLOSE(decoded(full({2, 256}, value, {dtype})), full({2, 256}, value), 2e-3);
    }
    for (const double size : {1e-42, 1e30}) {
      CHECK(all(is_finite(decoded(cast(normal(Key(2), {256}) * size, dtype)))).item<bool>());
    }
    const Tensor spoilt = normal(Key(2), {2, 256});
    assign(select(select(spoilt, 0, 0), 0, 5), infinity);
    assign(select(select(spoilt, 0, 0), 0, 40), std::nan(""));
    CHECK(same_blocks(select(cast(spoilt, dtype), 0, 1), cast(select(spoilt, 0, 1), dtype)));
  }
}

TEST_CASE("a quantized tensor is viewed, joined, indexed and cast as its values are") {
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    const Tensor values = normal(Key(3), {6, 512});
    const Tensor q = cast(values, dtype);
    const std::vector<std::function<Tensor(const Tensor&)>> changes{
        [](const Tensor& x) { return slice(x, 0, 1, 6, 2); },
        [](const Tensor& x) { return clone(slice(x, 1, 256, 512)); },
        [](const Tensor& x) { return transpose(x); },
        [](const Tensor& x) { return flip(x, 0); },
        [](const Tensor& x) {
          return reshape(x, {2, 6, 256});
        },
        [](const Tensor& x) {
          return concat({x, x}, 1);
        },
        [](const Tensor& x) {
          return stack({x, flip(x, 0)}, 0);
        },
        [](const Tensor& x) {
          return index_select(x, 0, i64({5, 0, 5}));
        },
        [](const Tensor& x) {
          return index_select(slice(x, 0, 2, 5), 0, i64({2, 0}));
        },
        [](const Tensor& x) { return slice(x, 0, 3, 3); },
        [](const Tensor& x) { return cast(cast(x, DType::bf16), DType::f64); },
        [](const Tensor& x) { return cast(x, DType::q5_1); }};
    for (const auto& change : changes)
      CHECK(same_bits(decoded(change(q)), decoded(change(decoded(q)))));
    CHECK(same_blocks(cast(transpose(contiguous(transpose(values))), dtype), q));
    CHECK(same_bits(embedding(i64({4, 1}, {2, 1}), q), embedding(i64({4, 1}, {2, 1}), decoded(q))));
    CHECK(to_string(q).find(to_string(dtype) + "[6, 512]") != std::string::npos);
  }
}

TEST_CASE("what would cut a block, or compute in one, is refused") {
  const Tensor q = cast(normal(Key(4), {64, 64}), DType::q4_0);
  CHECK_REFUSED(cast(ones({2, 48}), DType::q8_0), "must be a multiple of 32");
  CHECK_REFUSED(cast(ones({2, 64}), DType::q4_k), "must be a multiple of 256");
  CHECK_REFUSED(slice(q, 1, 16, 48), "would cut the blocks of 32");
  CHECK_REFUSED(slice(q, 1, 0, 16), "would cut the blocks of 32");
  CHECK_REFUSED(flip(q, 1), "would cut the blocks of 32");
  CHECK_REFUSED(reshape(q, {256, 16}), "would cut the blocks of 32");
  CHECK_REFUSED(contiguous(transpose(q)), "cannot move the blocks of q4_0");
  CHECK_REFUSED(gather(q, 1, zeros({64, 32}, {DType::i64})), "cast it to f32");
  CHECK_REFUSED(q + q, "q4_0 is for storage");
  CHECK_REFUSED(size_of(DType::q4_0), "in blocks of 32");
  CHECK_REFUSED(unfreeze(variable(q)), "has no gradient");
  CHECK(size_of(DType::q4_0, 64) == 36);
}

TEST_CASE("quantized tensors are saved as bytes, which any safetensors reader opens") {
  const Scratch scratch;
  NamedTensors tensors{{"plain", ones({3})}};
  for (const DType dtype : quantized_dtypes) {
    tensors.add({to_string(dtype), cast(normal(Key(5), {33, 256}), dtype)});
  }
  save(tensors, scratch.path);
  CHECK(scratch.bytes().find(R"("dtype":"U8","shape":[33,144])") != std::string::npos);
  for (const bool map : {false, true}) {
    for (const NamedTensor& entry : load(scratch.path, {.map = map})) {
      CHECK(same_blocks(entry.tensor, tensors.at(entry.name)));
    }
  }
  CHECK(
      same_blocks(TensorFile(scratch.path).read("q6_k", 3, 9), slice(tensors.at("q6_k"), 0, 3, 9)));

  std::string bytes = scratch.bytes();
  std::string unmarked = bytes;
  unmarked.replace(unmarked.find("reel.dtype.q8_0"), 10, "reel.other");
  CHECK(load(scratch.holding(unmarked)).at("q8_0").dtype() == DType::u8);
  bytes.replace(bytes.find(R"(:"Q8_0")"), 7, R"(:"Q5_0")");
  CHECK_REFUSED(load(scratch.holding(bytes)), "cannot hold blocks of Q5_0");
}

}  // namespace
}  // namespace reel::test
