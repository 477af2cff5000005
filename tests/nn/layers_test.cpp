#include "cpu/paths.hpp"
#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

TEST_CASE("softmax as a Dense's activation has its full Jacobian") {
  nn::Dense layer(new_root(), 3, 3, {.activation = Activation::softmax, .bias = false});
  layer.initialize("weight", nn::init::values(eye(3)));
  const Tensor x = variable(f64({1, 2, 3}));
  CHECK_CLOSE(backward(layer(x), std::vector{x}, {.seed = f64({1, 0, 0})})[x],
              f64({0.081925, -0.022033, -0.059892}), 1e-6);
}

TEST_CASE("a norm works on all the axes of its shape, and checks them even with no weight") {
  const Tensor x = noise({4, 2, 3});
  const nn::LayerNorm norm(new_root(), {2, 3}, {.eps = 0.5, .weight = false, .bias = false});
  CHECK_CLOSE(flatten(norm(x), 1), layer_norm(flatten(x, 1), {}, {}, {.eps = 0.5}), 1e-12);
  CHECK_REFUSED(norm(noise({4, 3, 3})), "must end in [2, 3]");
  const nn::RMSNorm rms(new_root(), {2, 3}, {.eps = 0.5, .weight = false});
  CHECK_CLOSE(flatten(rms(x), 1), rms_norm(flatten(x, 1), {}, {.eps = 0.5}), 1e-12);
  CHECK_REFUSED(rms(noise({3})), "must end in [2, 3]");
}

TEST_CASE("convolution layers pass every option to their op") {
  const Tensor x = noise({2, 4, 7, 6});
  const nn::Conv down(new_root(), 4, 6, {3, 2},
                      {{2, 1}, {1, 2}, 0, {1, 2}, 2, PaddingMode::reflect});
  CHECK(same_bits(down(x), conv(x, down.weight(), down.bias(),
                                {{2, 1}, {1, 2}, 0, {1, 2}, 2, PaddingMode::reflect})));
  const nn::ConvTranspose up(new_root(), 4, 6, {3, 2},
                             {.stride = 2, .padding = 1, .output_padding = 1, .bias = false});
  CHECK(same_bits(
      up(x), conv_transpose(x, up.weight(), {}, {.stride = 2, .padding = 1, .output_padding = 1})));
}

TEST_CASE("layers refuse impossible sizes when they are built") {
  CHECK_REFUSED(nn::Linear(new_root(), -1, 2), "in must be positive, not -1");
  CHECK_REFUSED(nn::Embedding(new_root(), 3, 2, {.padding_index = 3}), "padding_index 3");
  CHECK_REFUSED(nn::Embedding(new_root(), 3, 2, {.table = zeros({2, 3})}), "[3, 2]");
  CHECK_REFUSED(nn::LayerNorm(new_root(), 0), "nothing to normalise");
  CHECK_REFUSED(nn::RMSNorm(new_root(), 2, {.eps = -1}), "eps");
  CHECK_REFUSED(nn::Conv(new_root(), 4, 6, {3}, {.groups = 3}), "3 groups");
  CHECK_REFUSED(nn::Conv(new_root(), 4, 6, {1, 1, 1, 1}), "1, 2 or 3 sizes");
  CHECK_REFUSED(nn::Conv(new_root(), 4, 6, {3}, {.stride = {1, 1}}), "stride [1, 1]");
  CHECK_REFUSED(nn::ConvTranspose(new_root(), 4, 6, {3, 0}), "kernel [3, 0]");
  CHECK_REFUSED(nn::MultiheadAttention(new_root(), 2, 4), "too small for 4 heads");
  const Tensor rows = noise({2, 3, 8});
  CHECK_REFUSED(nn::MultiheadAttention(new_root(), 8, 2)(rows, rows, rows, inference,
                                                         {.allow = ones({2, 3, 3}) > 0}),
                "allow [2, 3, 3] is ambiguous");
  CHECK_REFUSED(nn::MultiheadAttention(new_root(), 8, 4, {.key_dim = -1}), "key_dim");
}

TEST_CASE("process_heads sees the split heads and may replace them") {
  const nn::MultiheadAttention layer(new_root(), 8, 4, {.value_head_dim = 3, .kv_heads = 2});
  const Tensor x = noise({2, 5, 8});
  const Tensor memory = noise({2, 6, 8}, 2);
  const auto call = [&](const std::function<nn::Heads(nn::Heads)>& process) {
    return layer(x, memory, memory, inference, {.process_heads = process});
  };
  const Tensor doubled = call([](nn::Heads heads) {
    CHECK(heads.queries.shape() == Shape{2, 4, 5, 2});
    CHECK(heads.keys.shape() == Shape{2, 2, 6, 2});
    CHECK(heads.values.shape() == Shape{2, 2, 6, 3});
    heads.values = 2 * heads.values;
    return heads;
  });
  CHECK_CLOSE(doubled, 2 * call({}), 1e-12);
  CHECK_REFUSED(call([](const nn::Heads& h) {
                  return nn::Heads{h.queries, h.values, h.values};
                }),
                "changed the keys from [2, 2, 6, 2] to [2, 2, 6, 3]");
  CHECK_REFUSED(call([](const nn::Heads& h) { return nn::Heads{h.queries}; }), "returned no keys");
}

TEST_CASE("attention is fused unless its scores or weights are wanted, with the same dropout") {
  const nn::MultiheadAttention layer(new_root(), 8, 2, {.dropout = 0.4});
  const Tensor x = noise({2, 5, 8});
  const Dim& fused_calls = detail::times_taken(detail::Path::attention);
  const Dim before = fused_calls;
  const Tensor fused = layer(x, x, x, training(), {.causal = true});
  CHECK(fused_calls == before + 1);

  Tensor scores;
  Tensor weights;
  const nn::AttentionInputs inputs{.causal = true, .scores = &scores, .weights = &weights};
  CHECK_CLOSE(layer(x, x, x, training(), inputs), fused, 1e-12);
  CHECK(fused_calls == before + 1);
  CHECK(distance(layer(x, x, x, inference, inputs), fused) > 0.01);
  CHECK_CLOSE(weights, softmax(where(tril(ones({5, 5})) > 0, scores, -infinity)), 1e-12);
}

TEST_CASE("attention with no key attends to its cache as it is") {
  const nn::MultiheadAttention layer(new_root(), 8, 2);
  const Tensor x = noise({2, 3, 8});
  const Tensor memory = noise({2, 6, 8}, 2);
  nn::KeyValues cache;
  CHECK_REFUSED(layer(x, {}, {}, inference, {.cache = &cache}), "key is not defined");
  const Tensor first = layer(x, memory, memory, inference, {.cache = &cache});
  CHECK_CLOSE(layer(x, {}, {}, inference, {.cache = &cache}), first, 1e-12);
  CHECK_REFUSED(layer(x, memory, {}, inference, {.cache = &cache}), "value is not defined");
  CHECK_THROWS_AS(layer(x, x, x, inference, {.bias = noise({7}), .cache = &cache}), Error);
  CHECK(cache.length() == 6);
}

}  // namespace
}  // namespace reel::test
