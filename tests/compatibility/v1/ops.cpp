#include "expect.hpp"

namespace reel::compatibility {
namespace {

void use_elementwise() {
  const Tensor x = from_values<float>({-1, 2});
  const Tensor four = full({1}, 4);
  expect(-(1 + x * x - x / 2), {-2.5, -4});
  expect(maximum(x, 0) + minimum(1, x) + clamp(x, 0, 1), {-1, 4});
  expect(abs(x) + sign(x) + square(x), {1, 7});
  expect(concat({exp(four), log(four), log1p(four), sqrt(four), rsqrt(four), pow(four, 1.5)}, 0),
         {54.59815, 1.38629, 1.60944, 2, 0.5, 8});
  expect(concat({sin(x), cos(x), erf(x)}, 0),
         {-0.84147, 0.9093, 0.5403, -0.41615, -0.8427, 0.99532});
  expect(concat({tanh(x), sigmoid(x)}, 0), {-0.76159, 0.96403, 0.26894, 0.8808});
  expect(concat({x == 2, x != 2, x<2, x <= 2, x> 2, x >= 2}, 0),
         {0, 1, 1, 0, 1, 0, 1, 1, 0, 0, 0, 1});
  const Tensor mask = x > 0;
  expect(concat({mask & ~mask, mask | ~mask, mask ^ (x > -9)}, 0), {0, 0, 1, 1, 1, 0});
  expect(concat({is_nan(log(x)), is_finite(log(x))}, 0), {1, 0, 0, 1});
  expect(where(mask, x, 9), {9, 2});
  expect(tril(ones({2, 2}), -1) + 2 * triu(ones({2, 2})), {2, 2, 1, 2});

  expect(concat({relu(x), relu_squared(x), leaky_relu(x, 0.5)}, 0), {0, 2, 0, 4, -0.5, 2});
  expect(concat({gelu(x), gelu_tanh(x)}, 0), {-0.15866, 1.9545, -0.15881, 1.9546});
  expect(concat({silu(x), softplus(x), elu(x, 2)}, 0),
         {-0.26894, 1.76159, 0.31326, 2.12693, -1.26424, 2});
  expect(concat({softmax(x, 0), log_softmax(x)}, 0), {0.04743, 0.95257, -3.04859, -0.04859});
  using enum Activation;
  for (const Activation kind :
       {linear, relu, relu_squared, gelu, gelu_tanh, silu, sigmoid, tanh, softplus, softmax}) {
    expect(activate(x, kind).shape() == x.shape() && !to_string(kind).empty());
  }
}

void use_reductions(const Tensor& x) {
  expect_shape(sum(x, {0, 1}, ReduceOptions{.keep_dims = true}), {1, 1});
  expect(concat({sum(x, 1), mean(x, 1), max(x, 1), min(x, 1)}, 0), {6, 15, 2, 5, 3, 6, 1, 4});
  expect(logsumexp(x, -1), {3.40761, 6.40761});
  expect(concat({any(x > 5, 1), all(x > 1, 1)}, 0), {0, 1, 0, 1});
  expect(var(x, 0, VarOptions{.keep_dims = true, .correction = 0}), {2.25, 2.25, 2.25});
  expect(cumsum(x, 1), {1, 3, 6, 4, 9, 15});
  expect(argmax(x), {2, 2});
  const TopK top = topk(x, 1, 0);
  expect(top.values, {4, 5, 6});
  expect(top.indices, {1, 1, 1});
}

void use_layouts(const Tensor& x) {
  expect_shape(squeeze(unsqueeze(flatten(reshape(x, {3, -1, 1}), 0, 1), 0), 2), {1, 6});
  expect(permute(x, {1, 0}) + transpose(x, 0, 1), {2, 8, 4, 10, 6, 12});
  expect(flip(x, 1), {3, 2, 1, 6, 5, 4});
  expect_shape(expand(x, {4, -1, 3}), {4, 2, 3});
  expect(slice(select(x, 0, -1), 0, 0, 3, 2), {4, 6});
  expect(split(x, 1, {2, 1}).at(1), {3, 6});
  expect_shape(stack({x, x}, 2), {2, 3, 2});
  expect(pad(x, {PadWidths{.before = 1, .after = -2}}, 9), {9, 1, 9, 4});

  const Tensor ids = from_values<Dim>({1, 0}, {2, 1});
  expect(gather(x, 1, ids), {2, 4});
  expect(scatter_add(x, 1, ids, ones({2, 1})), {1, 3, 3, 5, 5, 6});
  expect(index_select(x, 1, flatten(ids)), {2, 1, 5, 4});
  expect(embedding(ids, x, EmbeddingLookupOptions{.padding_index = 0}), {4, 5, 6, 1, 2, 3});
  expect(one_hot(ids, 2, DType::f64), {0, 1, 1, 0});
}

void use_products_and_losses(const Tensor& x) {
  expect(matmul(x, transpose(x)), {14, 32, 32, 77});
  expect(add_linear(linear(x, x, ones({2})), x, x), {29, 65, 65, 155});
  const Tensor row = from_values<float>({1, 3});
  expect(layer_norm(row, ones({2}), ones({2}), NormOptions{.trailing_axes = 1, .eps = 3}),
         {0.5, 1.5});
  expect(rms_norm(row, ones({2}), {.eps = 11}), {0.25, 0.75});

  const Tensor targets = from_values(std::vector<int>{2, 7});
  const CrossEntropyOptions options{.reduction = Reduction::sum,
                                    .ignore_index = 7,
                                    .label_smoothing = 0.3,
                                    .class_weight = ones({3})};
  expect(cross_entropy(x, targets, options), {0.70761});
  expect(linear_cross_entropy(x, eye(3), targets, options), {0.70761});
  expect(mse_loss(row, zeros({2}), LossOptions{.reduction = Reduction::none}), {1, 9});
  expect(l1_loss(row, zeros({2}), {Reduction::mean}), {2});
  expect(binary_cross_entropy(zeros({2}), ones({2})), {0.69315});
}

void use_attention() {
  const Tensor q = zeros({1, 3, 2});
  const Tensor v = from_values<float>({1, 3, 5}, {1, 3, 1});
  const AttentionOptions options{.allow = ones({3, 3}) > 0,
                                 .bias = zeros({3, 3}),
                                 .causal = true,
                                 .window = 2,
                                 .scale = 1,
                                 .dropout = 0,
                                 .key = Key(1)};
  expect(attention(q, q, v, options), {1, 2, 4});
  expect(attention_output(attention_weights(attention_scores(q, q, options), options), v),
         {1, 2, 4});

  const Tensor one = arange(1, 2);
  expect(sinusoids(one, 2, DType::f64), {0.84147, 0.5403});
  const RotaryScaling slow{.factor = 2, .original_length = 0, .low_turns = 1, .high_turns = 4};
  const Rotation turn = rotation(
      one, 2,
      RotationOptions{.base = 100, .interleaved = true, .dtype = DType::f32, .scaling = slow});
  expect(rotary(from_values<float>({1, 0}, {1, 2}),
                {.cos = turn.cos, .sin = turn.sin, .interleaved = turn.interleaved}),
         {0.87758, 0.47943});
}

void use_convolutions() {
  const Tensor x = from_values<float>({1, 2, 3}, {1, 1, 3});
  const Tensor weight = ones({1, 1, 2});
  const auto padded = [&](const Padding& padding, PaddingMode mode) {
    return conv(x, weight, {}, {.padding = padding, .padding_mode = mode});
  };
  expect(padded(Padding::same(), PaddingMode::reflect), {3, 5, 5});
  expect(padded(Padding::same_lower(), PaddingMode::replicate), {2, 3, 5});
  expect(padded(Padding::uneven(1, 0), PaddingMode::circular), {4, 3, 5});
  expect(padded({1}, PaddingMode::zeros), {1, 3, 5, 3});
  const ConvOptions options{
      .stride = PerAxis{2}, .padding = 1, .output_padding = 1, .dilation = 1, .groups = 1};
  expect(conv_transpose(x, weight, ones({1}), options), {2, 3, 3, 4, 4});
}

}  // namespace

void use_ops() {
  const Tensor x = from_values<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  use_elementwise();
  use_reductions(x);
  use_layouts(x);
  use_products_and_losses(x);
  use_attention();
  use_convolutions();
}

}  // namespace reel::compatibility
