#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

/// Queries, keys and values with the heads side by side in each token's row, as a layer has them.
struct Tokens {
  Tensor q, k, v;

  static Tokens draw(Dim count, Dim width, Dim heads = 4, Dim kv_heads = 2) {
    const auto heads_of = [&](Dim seed, Dim of) {
      return transpose(normal(Key(seed), {count, of, width}), 0, 1);
    };
    return {heads_of(1, heads), heads_of(2, kv_heads), heads_of(3, kv_heads)};
  }

  Tokens part(Dim begin, Dim end) const {
    return {slice(q, 1, begin, end), slice(k, 1, begin, end), slice(v, 1, begin, end)};
  }

  /// The output, then the gradients of q, k and v, along the heads. The seed follows from q.
  Tensor results(const AttentionOptions& options) const {
    const std::vector<Tensor> x{variable(q), variable(k), variable(v)};
    const Tensor y = attention(x[0], x[1], x[2], options);
    const Gradients g = backward(y, {x[0], x[1], x[2]}, {.seed = sin(q)});
    return concat({y, g[x[0]], g[x[1]], g[x[2]]}, 0);
  }
};

TEST_CASE("a packed sequence has the bits that it has alone, in its output and its gradients") {
  const std::vector<Dim> offsets{0, 0, 1, 14, 14, 44, 108, 250, 253, 253};
  for (const Dim width : {32, 19}) {
    const Tokens all = Tokens::draw(offsets.back(), width);
    for (AttentionOptions options :
         {AttentionOptions{}, AttentionOptions{.causal = true}, AttentionOptions{.window = 9},
          AttentionOptions{.distance_bias = normal(Key(4), {4, 41})}}) {
      options.boundaries = i64(offsets);
      const Tensor packed = all.results(options);
      for (std::size_t i = 0; i + 1 < offsets.size(); ++i) {
        CAPTURE(width, options.causal, options.window, i);
        options.boundaries = i64({0, offsets[i + 1] - offsets[i]});
        CHECK(same_bits(slice(packed, 1, offsets[i], offsets[i + 1]),
                        all.part(offsets[i], offsets[i + 1]).results(options)));
      }
    }
  }
}

TEST_CASE("packed attention equals attention under a mask of blocks, with dropout too") {
  const Tokens all = Tokens::draw(100, 8);
  const Tensor is_first = arange(0, 100) < 29;
  for (const double dropout : {0.0, 0.25}) {
    for (const double soft_cap : {0.0, 2.0}) {
      const AttentionOptions plain{
          .window = 30, .dropout = dropout, .key = Key(9), .soft_cap = soft_cap};
      AttentionOptions packed = plain;
      packed.boundaries = i64({0, 29, 100});
      AttentionOptions masked = plain;
      masked.allow = unsqueeze(is_first, 1) == is_first;
      CHECK_CLOSE(all.results(packed), all.results(masked), 1e-5);
      const Tensor weights = attention_weights(attention_scores(all.q, all.k, packed), packed);
      CHECK_CLOSE(attention_output(weights, all.v), attention(all.q, all.k, all.v, masked), 1e-5);
    }
  }
}

TEST_CASE("a NaN in one packed sequence reaches no other") {
  const Tokens clean = Tokens::draw(40, 8);
  const Tensor poison = unsqueeze(where(arange(0, 40) < 13, full({}, std::nan("")), 0), 1);
  const Tokens spoilt{clean.q + poison, clean.k + poison, clean.v + poison};
  const AttentionOptions options{.boundaries = i64({0, 13, 40})};
  const Tensor got = spoilt.results(options);
  CHECK(all(is_nan(slice(got, 1, 0, 13))).item<bool>());
  CHECK(same_bits(slice(got, 1, 13, 40), slice(clean.results(options), 1, 13, 40)));
}

TEST_CASE("packed attention holds no scores between sequences") {
  // All of the scores would take 40 GB.
  constexpr Dim tokens = 100'000;
  const Tensor x = variable(ones({1, tokens, 1}));
  const Tensor table = variable(zeros({1, 5}));
  const Tensor y =
      attention(x, x, x, {.boundaries = arange(0, tokens / 20 + 1) * 20, .distance_bias = table});
  CHECK_CLOSE(y, x, 1e-6);
  CHECK_CLOSE(backward(sum(y), {x, table})[x], x, 1e-5);
}

TEST_CASE("a distance bias is read at the key's position less the query's, up to its reach") {
  const Tensor table = f32({10, 20, 30}, {1, 3});
  // The two queries are at positions 2 and 3.
  const Tensor scores =
      attention_scores(zeros({1, 2, 1}), zeros({1, 4, 1}), {.distance_bias = table});
  CHECK(same_bits(scores, f32({10, 10, 20, 30, 10, 10, 10, 20}, {1, 2, 4})));
}

TEST_CASE("keys that a window hides from every query get a gradient of zero") {
  const Tokens keys = Tokens::draw(200, 8);
  const Tensor k = variable(keys.k);
  const Tensor y = attention(keys.part(0, 20).q, k, k, {.causal = true, .window = 5});
  const Tensor gradient = backward(sum(y), {k})[k];
  CHECK(all(slice(gradient, 1, 0, 176) == 0).item<bool>());
  CHECK(all(slice(gradient, 1, 176, 200) != 0).item<bool>());
}

TEST_CASE("attention refuses boundaries and a distance bias that do not fit") {
  const Tensor x = zeros({2, 4, 3});
  const auto with = [&](const Tensor& boundaries) {
    return attention(x, x, x, {.boundaries = boundaries});
  };
  CHECK_REFUSED(with(f32({0, 4})), "the boundaries");
  CHECK_REFUSED(with(i64({})), "[sequences + 1]");
  CHECK_REFUSED(with(i64({0, 4}, {1, 2})), "[sequences + 1]");
  CHECK_REFUSED(with(i64({1, 4})), "from 0 to the 4 tokens, not from 1 to 4");
  CHECK_REFUSED(with(i64({0, 5})), "from 0 to the 4 tokens, not from 0 to 5");
  CHECK_REFUSED(with(i64({0, 9, 2, 4})), "2 follows 9");
  CHECK_REFUSED(attention(slice(x, 1, 0, 3), x, x, {.boundaries = i64({0, 4})}),
                "as many keys as queries");
  for (const Shape& shape : {Shape{5}, Shape{3, 5}, Shape{2, 4}, Shape{2, 0}}) {
    CHECK_REFUSED(attention(x, x, x, {.distance_bias = zeros(shape)}), "[2 or 1, 2 * reach + 1]");
  }
  CHECK_REFUSED(attention(x, x, x, {.distance_bias = zeros({2, 3}, in_f64)}), "distance_bias");
}

}  // namespace
}  // namespace reel::test
