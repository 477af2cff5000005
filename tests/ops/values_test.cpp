// The values of the ops that the reference cases lack.
#include <cmath>

#include "support/checks.hpp"

namespace reel::test {
namespace {

using Limits = std::numeric_limits<Dim>;

Tensor bools(const std::vector<Dim>& values, const Shape& shape = {-1}) {
  return from_values(std::vector<bool>(values.begin(), values.end()), shape);
}

TEST_CASE("factories give the stated values and dtype") {
  CHECK(same_bits(full({2, 1}, 1.5), f32({1.5, 1.5}, {2, 1})));
  CHECK(same_bits(full({1}, Limits::max(), {DType::i64}), i64({Limits::max()})));
  CHECK(same_bits(zeros({2}, in_f64), f64({0, 0})));
  CHECK(same_bits(ones({}, {DType::boolean}), bools({1}, {})));
  CHECK(same_bits(full_like(i64({1, 2}), -7), i64({-7, -7})));
  CHECK(same_bits(zeros_like(f32({1})), f32({0})));
  CHECK(same_bits(ones_like(f64({5})), f64({1})));
  CHECK(same_bits(arange(-2, 2), i64({-2, -1, 0, 1})));
  CHECK(same_bits(arange(3, 3), i64({})));
  CHECK(same_bits(linspace(1, 0, 5), f32({1, 0.75, 0.5, 0.25, 0})));
  CHECK(same_bits(linspace(3, 7, 1), f32({3})));
  CHECK(linspace(0.1, 0.7, 7, in_f64).to_vector<double>().back() == 0.7);
  CHECK(same_bits(eye(2, in_f64), f64({1, 0, 0, 1}, {2, 2})));
  CHECK_FALSE(zeros_like(variable(f32({1}))).requires_grad());
}

TEST_CASE("from_values copies a buffer, and wrap shares it") {
  std::vector<float> buffer{1, 2, 3, 4};
  const Tensor copy = from_values(buffer, {2, -1});
  const Tensor shared = wrap(buffer.data(), {2, 2});
  buffer[0] = 9;
  assign(select(shared, 0, 1), 0);
  CHECK(same_bits(copy, f32({1, 2, 3, 4}, {2, 2})));
  CHECK(same_bits(shared, f32({9, 2, 0, 0}, {2, 2})));
  CHECK(buffer == std::vector<float>{9, 2, 0, 0});
}

TEST_CASE("a cast to i64 truncates and saturates, and one to bool tests for 0") {
  const Tensor x = f64({-1.9, 0, 0.5, 1e30, -infinity, std::nan("")});
  for (const Tensor& real : {x, cast(x, DType::f32)}) {
    CHECK(same_bits(cast(real, DType::i64), i64({-1, 0, 0, Limits::max(), Limits::min(), 0})));
    CHECK(same_bits(cast(real, DType::boolean), bools({1, 0, 1, 1, 1, 1})));
  }
  CHECK(same_bits(cast(i64({256, 0}), DType::boolean), bools({1, 0})));
  CHECK(same_bits(cast(bools({1, 0}), DType::f32), f32({1, 0})));
  CHECK(cast(x, DType::f64).is(x));
}

TEST_CASE("a gradient passes through a cast between floating dtypes") {
  const Tensor x = variable(f32({1, 2}));
  CHECK(same_bits(backward(sum(square(cast(x, DType::f64))), {x})[x], f32({2, 4})));
  CHECK_FALSE(cast(x, DType::i64).requires_grad());
}

TEST_CASE("integer arithmetic is exact beyond 2^53") {
  const Dim big = (Dim{1} << 53) + 1;
  const Tensor x = i64({big, -2});
  CHECK(same_bits(x + 2, i64({big + 2, 0})));
  CHECK(same_bits(3 * x, i64({3 * big, -6})));
  CHECK(same_bits(abs(-x), i64({big, 2})));
  CHECK(same_bits(sign(x), i64({1, -1})));
  CHECK(same_bits(x == big - 1, bools({0, 0})));
  CHECK(same_bits(cumsum(x, 0), i64({big, big - 2})));
  CHECK(sum(x).item<Dim>() == big - 2);
  CHECK(max(x).item<Dim>() == big);
  CHECK(argmax(i64({big - 1, big})).item<Dim>() == 1);
}

TEST_CASE("comparisons give bool tensors, and NaN equals nothing") {
  const Tensor x = f32({1, 2, 3, std::nanf("")});
  CHECK(same_bits(x == 2, bools({0, 1, 0, 0})));
  CHECK(same_bits(x != 2, bools({1, 0, 1, 1})));
  CHECK(same_bits(x < 2, bools({1, 0, 0, 0})));
  CHECK(same_bits(x <= 2, bools({1, 1, 0, 0})));
  CHECK(same_bits(x > 2, bools({0, 0, 1, 0})));
  CHECK(same_bits(2 >= x, bools({1, 1, 0, 0})));
  CHECK(same_bits(is_nan(x), bools({0, 0, 0, 1})));
  CHECK(same_bits(is_finite(1 / (x - 1)), bools({0, 1, 1, 0})));
}

TEST_CASE("logical ops follow their truth tables") {
  const Tensor a = bools({0, 1}, {2, 1});
  const Tensor b = bools({0, 1});
  CHECK(same_bits(a & b, bools({0, 0, 0, 1}, {2, 2})));
  CHECK(same_bits(a | b, bools({0, 1, 1, 1}, {2, 2})));
  CHECK(same_bits(a ^ b, bools({0, 1, 1, 0}, {2, 2})));
  CHECK(same_bits(~b, bools({1, 0})));
  CHECK(same_bits(any(a & b, 0), b));
  CHECK(same_bits(all(a | b, 1), b));
  CHECK(same_bits(sum(a | b), i64({3}, {})));
  CHECK(all(bools({})).item<bool>());
  CHECK_FALSE(any(bools({})).item<bool>());
}

TEST_CASE("where keeps what is true, and one_hot marks each id") {
  CHECK(
      same_bits(where(bools({1, 0}), f32({1, 2, 3, 4}, {2, 2}), -1), f32({1, -1, 3, -1}, {2, 2})));
  CHECK(same_bits(one_hot(i64({2, 0}), 3), f32({0, 0, 1, 1, 0, 0}, {2, 3})));
}

TEST_CASE("topk and argmax put the first of equal elements first") {
  const TopK top = topk(f32({2, 5, 2, 5, 1}), 4);
  CHECK(same_bits(top.values, f32({5, 5, 2, 2})));
  CHECK(same_bits(top.indices, i64({1, 3, 0, 2})));
  CHECK(same_bits(argmax(f32({1, 4, 1, 4}, {2, 2}), 0), i64({0, 0})));
}

TEST_CASE("views have the stated shapes and share their input's memory") {
  const Tensor x = zeros({2, 1, 3});
  const std::vector<std::pair<Tensor, Shape>> views{
      {reshape(x, {3, -1}), {3, 2}},
      {flatten(x, 1), {2, 3}},
      {squeeze(x, -2), {2, 3}},
      {unsqueeze(x, -1), {2, 1, 3, 1}},
      {transpose(x), {2, 3, 1}},
      {permute(x, {2, 0, 1}), {3, 2, 1}},
      {flip(x, 0), {2, 1, 3}},
      {expand(x, {-1, 4, 3}), {2, 4, 3}},
      {select(x, 0, -1), {1, 3}},
      {slice(x, 2, -9, 9, 2), {2, 1, 2}},
      {split(x, 2, {1, 2})[1], {2, 1, 2}},
      {detach(x), {2, 1, 3}},
  };
  const Tensor copy = clone(x);
  assign(x, 1);
  for (const auto& [view, shape] : views) CHECK(same_bits(view, ones(shape)));
  CHECK(same_bits(copy, zeros({2, 1, 3})));
  CHECK(contiguous(x).is(x));
}

TEST_CASE("assign reads an overlapping source before it writes") {
  const Tensor x = f32({1, 2, 3, 4}, {2, 2});
  assign(x, transpose(x));
  CHECK(same_bits(x, f32({1, 3, 2, 4}, {2, 2})));
  const Tensor row = arange(0, 5);
  assign(slice(row, 0, 1, 5), slice(row, 0, 0, 4));
  CHECK(same_bits(row, i64({0, 0, 1, 2, 3})));
}

}  // namespace
}  // namespace reel::test
