#include <cmath>
#include <set>

#include "core/philox.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

constexpr Dim draws = 200000;

double average(const Tensor& x) { return mean(cast(x, DType::f64)).item<double>(); }

/// The share of true elements lies within five standard errors of p.
void check_share(const Tensor& happened, double p) {
  CHECK(std::abs(average(happened) - p) <= 5 * std::sqrt(p * (1 - p) / happened.numel()));
}

std::vector<Tensor> one_of_each(Key key, const Shape& shape) {
  return {uniform(key, shape),        uniform(key, shape, in_f64),   normal(key, shape),
          normal(key, shape, in_f64), randint(key, shape, -5, 1000), bernoulli(key, shape, 0.4)};
}

TEST_CASE("Philox gives the known answers of its authors") {
  using detail::philox;
  using detail::PhiloxBlock;
  constexpr std::uint64_t all_ones = ~std::uint64_t{0};
  CHECK(philox(0, 0, 0) == PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox(all_ones, all_ones, all_ones) ==
        PhiloxBlock{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e) ==
        PhiloxBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("a Bernoulli draw reads the key's Philox stream word by word") {
  std::vector<bool> expected(1001);
  for (std::uint64_t i = 0; i < 1001; ++i) expected[i] = detail::philox(7, i / 4)[i % 4] < 1U << 30;
  CHECK(bernoulli(Key(7), {1001}, 0.25).to_vector<bool>() == expected);
}

TEST_CASE("folded keys all differ") {
  const Key key(0);
  std::set<std::uint64_t> seen{key.bits()};
  const std::string zero(1, '\0');
  for (const Key folded : {key.fold(0), key.fold(1), key.fold(-1), key.fold(""), key.fold(zero),
                           key.fold("ab"), key.fold("ba"), key.fold("a").fold("b"),
                           key.fold("layers.10"), key.fold("layers.11"), Key(1).fold(0)}) {
    CHECK(seen.insert(folded.bits()).second);
  }
  CHECK(key.fold("ab") == Key(key.bits()).fold("ab"));
}

TEST_CASE("an element of a draw depends only on the key and its place") {
  const std::vector<Tensor> whole = one_of_each(Key(3), {301, 331});
  const std::vector<Tensor> start = one_of_each(Key(3), {37});
  const std::vector<Tensor> other = one_of_each(Key(4), {37});
  for (std::size_t i = 0; i < whole.size(); ++i) {
    CHECK(same_bits(slice(flatten(whole[i]), 0, 0, 37), start[i]));
    CHECK_FALSE(same_bits(start[i], other[i]));
  }
  for (const Dim threads : {1, 3}) {
    const UseSettings settings({.threads = threads});
    CHECK(std::ranges::equal(one_of_each(Key(3), {301, 331}), whole, same_bits));
  }
  CHECK_CLOSE(whole[0], whole[1], 1e-7);
  CHECK_CLOSE(whole[2], whole[3], 1e-6);
}

TEST_CASE("uniform and normal draws follow their distributions") {
  const Tensor u = uniform(Key(1), {draws});
  CHECK(all((u >= 0) & (u < 1)).item<bool>());
  for (const double p : {0.001, 0.1, 0.5, 0.9}) check_share(u < p, p);
  const Tensor z = normal(Key(2), {draws / 2, 2});
  for (const double x : {-3.0, -1.0, 0.0, 0.5, 2.0})
    check_share(z < x, std::erfc(-x / std::sqrt(2)) / 2);
  check_share(select(z, 1, 0) * select(z, 1, 1) > 0, 0.5);
}

TEST_CASE("integer draws cover their range evenly, however wide it is") {
  const Tensor x = randint(Key(1), {draws}, -2, 3);
  CHECK(min(x).item<Dim>() == -2);
  CHECK(max(x).item<Dim>() == 2);
  for (Dim value = -2; value < 3; ++value) check_share(x == value, 0.2);
  using Limits = std::numeric_limits<Dim>;
  check_share(randint(Key(2), {draws}, Limits::min(), Limits::max()) < 0, 0.5);
  for (const double p : {0.0, 0.3, 1.0}) check_share(bernoulli(Key(3), {draws}, p), p);
}

TEST_CASE("a permutation holds each number once, in any place with equal chance") {
  CHECK(same_bits(flip(topk(permutation(Key(0), 1000), 1000).values, 0), arange(0, 1000)));
  std::vector<Tensor> orders(6000);
  for (Dim seed = 0; seed < 6000; ++seed) orders[seed] = permutation(Key(seed), 3);
  for (Dim place = 0; place < 3; ++place)
    check_share(select(stack(orders, 0), 1, place) == 0, 1.0 / 3);
}

TEST_CASE("categorical draws follow the softmax, and never a class at -inf") {
  const std::vector<double> chances{0.5, 0, 0.125, 0.375};
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor logits = cast(log(f64(chances)) + 1000, dtype);
    const Tensor classes = categorical(Key(1), expand(logits, {draws / 4, 4}));
    for (std::size_t c = 0; c < chances.size(); ++c) check_share(classes == c, chances[c]);
  }
}

TEST_CASE("dropout zeroes with chance p, scales the rest, and masks the gradient alike") {
  const Tensor x = variable(ones({draws}));
  const Tensor y = dropout(Key(1), x, 0.75);
  check_share(y == 0, 0.75);
  CHECK(all((y == 0) | (y == 4)).item<bool>());
  CHECK(same_bits(backward(sum(y), {x})[x], y));
}

TEST_CASE("dropout at 0 returns its input, and at 1 zeros") {
  const Tensor x = variable(f32({1, 2}));
  CHECK(dropout(Key(1), x, 0).is(x));
  const Tensor none = dropout(Key(1), x, 1);
  CHECK_CLOSE(none, zeros({2}), 0);
  CHECK_CLOSE(backward(sum(none), {x})[x], zeros({2}), 0);
}

}  // namespace
}  // namespace reel::test
