#include "ops/rounded_copy.hpp"
#include "optim/helpers.hpp"
#include "reel/extend.hpp"
#include "runtime/bf16_engines.hpp"

namespace reel::test {
namespace {

bool has_current_copy(const Tensor& x) {
  const Tensor copy = detail::current_rounded_copy(x);
  return copy.defined() && same_bits(copy, cast(detach(x), DType::bf16));
}

/// `matmul` makes no copies, and rounds its factors as it packs them.
bool multiplies_as_matmul(const Tensor& x, const Tensor& weight) {
  return same_bits(linear(x, weight), matmul(x, transpose(weight)));
}

TEST_CASE("a layer's weight and input are rounded once, for forward and backward") {
  // With an odd width, a row's pairs are not aligned.
  const Dim width = GENERATE(40, 37);
  with_each_bf16_kernel([&] {
    const Tensor x = variable(normal(Key(1), {3, 23, width}));
    const Tensor weight = variable(normal(Key(2), {35, width}));
    const Tensor bias = variable(normal(Key(3), {35}));
    const Tensor seed = normal(Key(4), {3, 23, 35});
    const MixedPrecision mixed;
    const Tensor normed = rms_norm(x, ones({width}));
    CHECK(has_current_copy(normed));
    const Tensor y = linear(normed, weight, bias) + linear(x, weight);
    CHECK(has_current_copy(weight));
    CHECK(has_current_copy(x));

    const Tensor want = matmul(normed, transpose(weight)) + bias + matmul(x, transpose(weight));
    CHECK(same_bits(y, want));
    const Gradients got = backward(y, {x, weight, bias}, {.seed = seed, .keep_graph = true});
    const Gradients wanted = backward(want, {x, weight, bias}, {.seed = seed});
    for (const Tensor& each : {x, weight, bias}) CHECK_CLOSE(got[each], wanted[each], 1e-5);
  });
}

TEST_CASE("no product reads a bf16 copy from before a write") {
  const UseSettings settings({.blas_only = false, .emulates_bf16 = true});
  const MixedPrecision mixed;
  const Tensor x = normal(Key(1), {20, 24});
  const Tensor weight = variable(normal(Key(2), {24, 24}));
  REQUIRE(multiplies_as_matmul(x, weight));
  REQUIRE(has_current_copy(weight));
  const Gradients gradients = gradient_of(weight, normal(Key(3), weight.shape()));
  SECTION("Adam refreshes it") {
    optim::AdamW(named(weight), {.learning_rate = 0.5}).step(gradients);
    CHECK(has_current_copy(weight));
  }
  SECTION("so does descent") {
    optim::SGD(named(weight), {.learning_rate = 0.5}).step(gradients);
    CHECK(has_current_copy(weight));
  }
  SECTION("an assignment to a part") {
    const NoGrad no_grad;
    assign(slice(weight, 0, 3, 5), 7);
  }
  SECTION("a pointer that the user keeps") {
    const Tensor values = detach(weight);
    const std::span<float> memory = write_host<float>(values);
    linear(x, weight);
    memory[5] = 100;
  }
  SECTION("a sum in place") {
    Tensor y = linear(x, weight);
    linear(y, weight);
    REQUIRE(has_current_copy(y));
    const Tensor total = add_linear(std::move(y), x, weight);
    CHECK(multiplies_as_matmul(total, weight));
  }
  CHECK(multiplies_as_matmul(x, weight));
}

TEST_CASE("the bf16 engines pack a weight that does not change, and give the same bits") {
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  // The first has two blocks of the depth forward, and the second backward.
  const Shape shape = GENERATE(Shape{41, 832}, Shape{801, 64});
  const auto values = [&] { return cast(normal(Key(1), shape), dtype); };
  const Tensor x = variable(normal(Key(2), {17, shape[1]}));
  const Tensor seed = normal(Key(3), {17, shape[0]});
  with_each_bf16_kernel([&] {
    const MixedPrecision mixed;
    const Tensor weight = values();
    const auto results = [&] {
      const Tensor y = linear(x, weight);
      return concat({detach(y), backward(y, {x}, {.seed = seed})[x]}, 1);
    };
    const Tensor plain = results();
    for (int use = 0; use < 7; ++use) linear(x, weight);
    CHECK(count_path(Path::packed_weight, [&] { CHECK(same_bits(results(), plain)); }) == 2);
    CHECK(same_bits(weight, values()));
  });
}

TEST_CASE("a weight whose rows are not whole pairs stays plain under mixed precision") {
  const UseSettings settings({.blas_only = false, .emulates_bf16 = true});
  const MixedPrecision mixed;
  const Tensor weight = cast(normal(Key(1), {90, 403}), DType::bf16);
  const Tensor x = normal(Key(2), {17, 403});
  const Tensor first = linear(x, weight);
  const auto use_often = [&] {
    for (int use = 0; use < 9; ++use) CHECK(same_bits(linear(x, weight), first));
  };
  CHECK(count_path(Path::packed_weight, use_often) == 0);
}

}  // namespace
}  // namespace reel::test
