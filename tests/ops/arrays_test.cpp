// The sizes and edges of the array ops that the reference cases cannot carry.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/checks.hpp"

namespace reel::test {
namespace {

std::vector<Dim> stably_sorted_places(const Tensor& x, bool descending) {
  const std::vector<double> values = x.to_vector<double>();
  std::vector<Dim> places(values.size());
  std::iota(places.begin(), places.end(), 0);
  std::stable_sort(places.begin(), places.end(), [&, at = values.data()](Dim i, Dim j) {
    if (descending) std::swap(i, j);
    return at[i] < at[j] || (std::isnan(at[j]) && !std::isnan(at[i]));
  });
  return places;
}

TEST_CASE("a sort is stable whatever the length, the dtype and the spread of the values") {
  for (const Dim length : {31, 700, 66000}) {
    const Tensor x = normal(Key(length), {length}, in_f64);
    const Tensor with_specials = where(x > 2, std::nan(""), where(x < -2, -infinity, trunc(x)));
    const std::vector<Tensor> lines{cast(exp(20 * x) * sign(x - 1), DType::f32), with_specials,
                                    where(x > 2, 1e300, 1 + x * 1e-14), cast(x * 999, DType::i64)};
    bool descending = length == 700;
    for (const Tensor& line : lines) {
      CAPTURE(length, line.dtype(), descending);
      const std::vector<Dim> places = argsort(line, 0, {descending}).to_vector<Dim>();
      CHECK(bool(places == stably_sorted_places(line, descending)));
      descending = !descending;
    }
  }
}

TEST_CASE("a long permutation is the order of its key's uniform numbers, as is a large top-k") {
  const Tensor numbers = uniform(Key(5), {66000}, in_f64);
  const Tensor order = i64(stably_sorted_places(numbers, true));
  CHECK(same_bits(permutation(Key(5), 66000), order));
  CHECK(same_bits(topk(numbers, 9000).indices, slice(order, 0, 0, 9000)));
}

TEST_CASE("counting a mask takes no copy of it") {
  const Tensor many = expand(from_values<bool>({true, false, true}, {3, 1}), {3, Dim{1} << 20});
  const Tensor mask = clone(many);
  release_cached_memory();
  const Dim before = memory_stats().live_bytes;
  CHECK(sum(mask).item<Dim>() == Dim{2} << 20);
  CHECK(memory_stats().peak_bytes - before < mask.numel() / 8);
}

TEST_CASE("integer division wraps at the lowest number, and a large quotient keeps its remainder") {
  const Tensor lowest = i64({std::numeric_limits<Dim>::min()});
  CHECK(same_bits(floor_divide(lowest, -1), lowest));
  CHECK(same_bits(remainder(lowest, -1), i64({0})));
  CHECK(same_bits(remainder(f32({0x1p40, -0x1p40}), 3), f32({1, 2})));
  CHECK(same_bits(remainder(f32({5}), infinity), f32({5})));
}

TEST_CASE("dividing by one number gives what dividing by many copies of it gives") {
  for (const Dim divisor : {Dim{1}, Dim{3}, Dim{49}, Dim{1000003}, (Dim{1} << 46) + 1}) {
    // Multiples and their neighbours, on both sides of the size at which the method changes.
    const Dim most = (Dim{1} << 48) / divisor;
    const Tensor x = randint(Key(1), {200, 1}, -most, most) * divisor + arange(-1, 2);
    const Tensor copies = full_like(x, divisor);
    CHECK(same_bits(floor_divide(x, divisor), floor_divide(x, copies)));
    CHECK(same_bits(remainder(x, divisor), remainder(x, copies)));
  }
}

TEST_CASE("a masked class with no target mass leaves a soft loss and its gradient finite") {
  const Tensor logits = variable(f64({0, -infinity, 0}, {1, 3}));
  const Tensor targets = f64({0.25, 0, 0.75}, {1, 3});
  const double entropy = -0.25 * std::log(0.25) - 0.75 * std::log(0.75);
  const Tensor soft = cross_entropy(logits, targets);
  const Tensor divergence = kl_divergence(log_softmax(logits), targets);
  CHECK_CLOSE(soft, full({}, std::log(2), in_f64), 1e-14);
  CHECK_CLOSE(divergence, full({}, std::log(2) - entropy, in_f64), 1e-14);
  for (const Tensor& loss : {soft, divergence}) {
    CHECK_CLOSE(backward(loss, {logits})[logits], f64({0.25, 0, -0.25}, {1, 3}), 1e-14);
  }
}

TEST_CASE("max pooling passes on a NaN, and it and nearest resizing take integers") {
  const Tensor pooled = max_pool(f32({1, std::nanf(""), 5, 2, 3, 4}, {1, 1, 6}), {3});
  CHECK(is_nan(pooled).to_vector<bool>() == std::vector{true, false});
  const Tensor labels = i64({4, 7, 9, 1}, {1, 1, 4});
  CHECK(same_bits(max_pool(labels, {2}), i64({7, 9}, {1, 1, 2})));
  CHECK(same_bits(upsample(labels, 1.5), i64({4, 4, 7, 9, 9, 1}, {1, 1, 6})));
}

TEST_CASE("a bf16 weight takes an f32 bias, which is trained") {
  const Tensor x = normal(Key(1), {2, 4, 4});
  const Tensor bias = variable(normal(Key(2), {4}));
  const std::vector<std::pair<Shape, std::function<Tensor(const Tensor&)>>> layers{
      {{4, 4}, [&](const Tensor& weight) { return linear(x, weight, bias); }},
      {{4, 4, 3}, [&](const Tensor& weight) { return conv(x, weight, bias); }},
      {{4, 4, 3}, [&](const Tensor& weight) { return conv_transpose(x, weight, bias); }},
      {{4}, [&](const Tensor& weight) { return group_norm(x, 2, weight, bias); }}};
  for (const auto& [shape, layer] : layers) {
    const Tensor narrow = cast(normal(Key(3), shape), DType::bf16);
    const Tensor y = layer(narrow);
    const Tensor want = layer(cast(narrow, DType::f32));
    CHECK_CLOSE(y, want, 1e-5);
    CHECK_CLOSE(backward(sum(y * y), {bias})[bias], backward(sum(want * want), {bias})[bias], 1e-4);
  }
}

}  // namespace
}  // namespace reel::test

TEST_CASE("the C library's functions are still found beside the ops of the same names") {
  using namespace reel;
  CHECK(floor(2.5) + ceil(0.5) + round(2.5) + trunc(-1.5) == 5);
  CHECK(remainder(5, 3) == -1);
}
