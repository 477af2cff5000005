#include "optim/helpers.hpp"
#include "runtime/bf16_engines.hpp"
#include "runtime/uneven_threads.hpp"

using namespace reel;
using namespace reel::test;

namespace {

/// Rounded to bf16, and then exact.
Tensor rounded(const Tensor& x) { return cast(cast(detach(x), DType::bf16), DType::f64); }

Tensor laid_out(const Tensor& x, int layout) {
  if (layout == 1) return transpose(contiguous(transpose(x)));
  return layout == 2 ? select(stack({x, x}, -1), -1, 0) : x;
}

}  // namespace

TEST_CASE("a mixed product is the product of the rounded operands") {
  // The last two have more than one block of the depth, and of the columns.
  const Shape sizes = GENERATE(Shape{17, 1, 17}, Shape{19, 33, 35}, Shape{64, 64, 48},
                               Shape{69, 801, 37}, Shape{17, 500, 1030});
  CAPTURE(sizes);
  const Tensor a = normal(Key(1), {sizes[0], sizes[1]});
  const Tensor b = normal(Key(2), {sizes[1], sizes[2]});
  const Tensor want = matmul(rounded(a), rounded(b));
  REQUIRE(distance(matmul(a, b), want) > 1e-3);
  with_each_bf16_kernel([&] {
    const MixedPrecision mixed;
    for (const int layout : {0, 1, 2}) {
      CHECK_CLOSE(matmul(laid_out(a, layout), laid_out(b, layout)), want, 1e-4);
    }
  });
}

TEST_CASE("a mixed product has the same bits on any thread count") {
  const Shape sizes = GENERATE(Shape{200, 70, 150}, Shape{20, 70, 1000});
  const Tensor a = normal(Key(1), {sizes[0], sizes[1]});
  const Tensor b = normal(Key(2), {sizes[1], sizes[2]});
  with_each_bf16_kernel([&] {
    const MixedPrecision mixed;
    const UseSettings settings({.threads = 1});
    const Tensor alone = matmul(a, b);
    for (const Dim count : {Dim{2}, uneven_threads}) {
      set_threads(count);
      CHECK(same_bits(matmul(a, b), alone));
    }
  });
}

TEST_CASE("decoding takes the same path under mixed precision as without it") {
  const Tensor weight = cast(normal(Key(1), {200, 64}), GENERATE(DType::f32, DType::bf16));
  const Tensor x = normal(Key(2), {GENERATE(1, 16), 64});
  with_each_bf16_kernel([&] {
    const Tensor exact = linear(x, weight);
    const MixedPrecision mixed;
    const Dim live = memory_stats().live_bytes;
    CHECK(same_bits(linear(x, weight), exact));
    CHECK(memory_stats().live_bytes == live);
  });
}

TEST_CASE("backward multiplies as forward did, wherever it is called") {
  const Tensor x = variable(normal(Key(1), {20, 24}));
  const Tensor weight = variable(normal(Key(2), {18, 24}));
  const Tensor seed = normal(Key(3), {20, 18});
  with_each_bf16_kernel([&] {
    const Tensor exact = linear(x, weight);
    Tensor y;
    {
      const MixedPrecision mixed;
      y = checkpoint([&] { return linear(x * 1, weight); });
      CHECK_CLOSE(backward(exact, {x}, {.seed = seed})[x],
                  matmul(cast(seed, DType::f64), cast(weight, DType::f64)), 1e-5);
    }
    const Gradients gradients = backward(y, {x, weight}, {.seed = seed});
    CHECK_CLOSE(gradients[x], matmul(rounded(seed), rounded(weight)), 1e-5);
    CHECK_CLOSE(gradients[weight], matmul(transpose(rounded(seed)), rounded(x)), 1e-5);
  });
}

TEST_CASE("mixed attention is near the exact one, with the same bits on any thread count") {
  // Ragged, whole and wide heads take different paths, and so does an odd last block.
  const Dim width = GENERATE(24, 64, 144);
  const Dim length = GENERATE(149, 150);
  CAPTURE(width, length);
  const Tensor x = variable(normal(Key(1), {1, 2, length, width}) * std::pow(24.0 / width, 0.25));
  const auto gradient = [&](Precision precision, Dim thread_count) {
    const Dim before = threads();
    set_threads(thread_count);
    const MixedPrecision mixed(precision);
    Tensor dx = backward(sum(square(attention(x, x, x, {.causal = true}))), {x})[x];
    set_threads(before);
    return dx;
  };
  with_each_bf16_kernel([&] {
    const Tensor mixed = gradient(Precision::bf16, 1);
    const double error = distance(mixed, gradient(Precision::full, 1));
    CHECK(error > 1e-4);
    CHECK(error < 0.2);
    CHECK(same_bits(mixed, gradient(Precision::bf16, 3)));
  });
}

TEST_CASE("without bf16 products, and in f64, mixed precision changes nothing") {
  const bool blas_only = detail::blas_only();
  const Tensor x = normal(Key(1), {40, 40});
  const Tensor wide = cast(x, DType::f64);
  const auto is_unchanged = [](const Tensor& factor) {
    const Tensor exact = matmul(factor, factor);
    const MixedPrecision mixed;
    return same_bits(matmul(factor, factor), exact);
  };
  CHECK(is_unchanged(x) == !cpu_info().bf16_products);
  with_each_bf16_kernel([&] { CHECK(is_unchanged(wide)); });
  detail::set_blas_only(true);
  CHECK_FALSE(cpu_info().bf16_products);
  CHECK(is_unchanged(x));
  detail::set_blas_only(blas_only);
}

TEST_CASE("Muon takes bf16's method only where its products are in bf16") {
  const auto is_unchanged = [](DType dtype) {
    const auto stepped = [dtype](Precision precision) {
      const MixedPrecision mixed(precision);
      // An oblong matrix has a shorter method in full precision.
      const Tensor x = variable(normal(Key(1), {48, 20}, {.dtype = dtype}));
      optim::Muon(named(x)).step(gradient_of(x, normal(Key(2), x.shape(), x.options())));
      return x;
    };
    return same_bits(stepped(Precision::bf16), stepped(Precision::full));
  };
  CHECK(is_unchanged(DType::f32) == !cpu_info().bf16_products);
  with_each_bf16_kernel([&] {
    CHECK_FALSE(is_unchanged(DType::f32));
    CHECK(is_unchanged(DType::f64));
  });
  const UseSettings settings({.blas_only = true});
  CHECK(is_unchanged(DType::f32));
}
