#include <cmath>

#include "io/scratch.hpp"
#include "support/checks.hpp"

using namespace reel;
using namespace reel::test;

namespace {

Tensor bf16(const Tensor& x) { return cast(x, DType::bf16); }

nn::LanguageModel model_in(DType dtype) {
  return {nn::Scope::root({.seed = 3, .dtype = dtype}),
          {.vocab = 20,
           .max_length = 8,
           .decoder = {.dim = 16, .depth = 2, .heads = 2, .positions = nn::Positions::alibi}}};
}

}  // namespace

TEST_CASE("a cast to bf16 rounds to the nearest, and a tie to the even") {
  const float most = std::numeric_limits<float>::max();
  const Tensor x = f32({1, 1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1.1p-8F, -3.14159F, most});
  CHECK(bf16(x).to_vector<double>() ==
        std::vector<double>{1, 1, 1 + 0x1p-6, 1 + 0x1p-7, -3.140625, infinity});
  CHECK(std::isnan(bf16(f32({std::nanf("")})).item<float>()));
  CHECK(cast(bf16(i64({257})), DType::i64).item<Dim>() == 256);
}

TEST_CASE("bf16 can be filled, viewed, joined, indexed and printed") {
  const Tensor x = bf16(f32({1, 2, 3, 4}, {2, 2}));
  const Tensor joined = concat({transpose(x), full({1, 2}, 0.5, x.options())}, 0);
  CHECK(index_select(joined, 0, i64({2, 0})).to_vector<float>() ==
        std::vector<float>{0.5, 0.5, 1, 3});
  CHECK(to_string(select(x, 0, 1)) == "[3, 4] bf16[2]");
}

TEST_CASE("ops that compute refuse bf16, and it has no gradient") {
  const Tensor x = ones({2, 2}, {.dtype = DType::bf16});
  const char* advice = "cast it to f32";
  CHECK_REFUSED(x + x, advice);
  CHECK_REFUSED(x < x, advice);
  CHECK_REFUSED(exp(x), advice);
  CHECK_REFUSED(sum(x), advice);
  CHECK_REFUSED(cumsum(x, 0), advice);
  CHECK_REFUSED(argmax(x), advice);
  CHECK_REFUSED(matmul(x, x), advice);
  CHECK_REFUSED(normal(Key(0), {2}, x.options()), advice);
  CHECK_REFUSED(bf16(variable(ones({2}))), "detach first");
  CHECK_REFUSED(unfreeze(variable(x)), "no gradient");
}

TEST_CASE("linear, embedding and the norms take bf16 weights, and pass gradients to the input") {
  const Tensor matrix = bf16(normal(Key(1), {9, 9}));
  const Tensor row = select(matrix, 0, 0);
  const Tensor x = variable(normal(Key(2), {5, 9}));
  const auto network = [&](const Tensor& weight, const Tensor& vector) {
    const Tensor embedded = x + embedding(i64({0, 8, 2, 2, 1}), weight);
    return rms_norm(linear(layer_norm(embedded, vector, vector), weight, vector), vector);
  };
  const Tensor got = network(matrix, row);
  const Tensor want = network(cast(matrix, DType::f32), cast(row, DType::f32));
  CHECK(same_bits(got, want));
  CHECK(same_bits(backward(sum(got), {x})[x], backward(sum(want), {x})[x]));
  CHECK_REFUSED(linear(cast(x, DType::f64), matrix), "must be f32");
}

TEST_CASE("a model keeps its weights in bf16, through a file too") {
  const nn::LanguageModel narrow = model_in(DType::bf16);
  const nn::LanguageModel wide = model_in(DType::f32);
  const Tensor ids = i64({1, 2, 3, 4}, {1, 4});
  const Tensor logits = narrow(ids, nn::Pass::inference());
  CHECK_FALSE(logits.requires_grad());
  CHECK_CLOSE(logits, wide(ids, nn::Pass::inference()), 1e-2);

  const Scratch scratch;
  save(narrow.state(), scratch.path);
  const NamedTensors loaded = load(scratch.path);
  CHECK(loaded.at("tokens.weight").dtype() == DType::bf16);
  assign(wide.state(), loaded);
  CHECK(same_bits(wide(ids, nn::Pass::inference()), logits));
  assign(narrow.state(), wide.state());
  CHECK(same_bits(narrow(ids, nn::Pass::inference()), logits));
}
