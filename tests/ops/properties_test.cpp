// Seeded tests over random shapes, strides and options.
#include <fmt/format.h>

#include "ops/evaluate.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

class Dice {
 public:
  explicit Dice(Key key) : key_(key) {}

  Key key() { return key_.fold(rolls_++); }
  /// Both ends included.
  Dim between(Dim low, Dim high) { return randint(key(), {}, low, high + 1).item<Dim>(); }
  bool chance() { return between(0, 1) == 1; }
  /// Usually short, and otherwise up to `longest`.
  Dim length(Dim longest) { return between(1, between(0, 2) == 0 ? longest : 9); }
  Layout layout() { return Layout(between(0, layout_count - 2)); }

  Shape shape(Dim rank, Dim longest) {
    Shape sizes;
    while (sizes.size() < rank) sizes.push_back(between(1, longest));
    return sizes;
  }

  /// A shape that broadcasts to `full`.
  Shape broadcastable(const Shape& full) {
    Shape sizes;
    for (const Dim size : full.from(between(0, full.size() - 1))) {
      sizes.push_back(between(0, 2) == 0 ? 1 : size);
    }
    return sizes;
  }

 private:
  Key key_;
  Dim rolls_ = 0;
};

void check_fused_equals_composed(Path kernel, Dim trials, Sample (*make)(Dice&)) {
  const std::vector<std::string> targets = detail::vector_targets();
  for (Dim trial = 0; trial < trials; ++trial) {
    Dice dice(Key(trial).fold(static_cast<Dim>(kernel)));
    const Sample sample = make(dice);
    const DType dtype = dice.chance() ? DType::f32 : DType::f64;
    Tensors inputs;
    for (const Tensor& x : sample.draw(dtype)) inputs.push_back(lay_out(x, dice.layout()));
    const Layout seed = dice.layout();
    const Tensors expected = expected_of(sample, inputs, seed);

    const CpuSettings chosen{dice.between(1, 3), targets[trial % targets.size()], dice.chance()};
    INFO("trial " << trial << ": " << sample.name());
    CAPTURE(chosen.threads, chosen.vector_target, chosen.blas_only);
    const UseSettings settings(chosen);
    Tensors results;
    CHECK(count_path(kernel, [&] { results = evaluate(sample, inputs, seed); }) > 0);
    check_agreement(results, expected, dtype);
  }
}

Sample random_attention(Dice& dice) {
  const Shape leading = dice.shape(dice.between(0, 2), 2);
  const Dim kv_heads = dice.between(1, 2);
  const Dim heads = kv_heads * dice.between(1, 3);
  const Dim n = dice.length(200);
  const Dim m = dice.chance() ? n : dice.length(200);
  const Dim width = dice.length(70);
  const Shape scores = join(leading, {heads, n, m});
  AttentionOptions options{.causal = dice.chance(), .window = dice.chance() ? dice.length(150) : 0};
  if (dice.chance()) options.scale = 0.2;
  if (dice.chance()) options.dropout = 0.25, options.key = dice.key();
  std::vector<Input> inputs{join(leading, {heads, n, width}), join(leading, {kv_heads, m, width}),
                            join(leading, {kv_heads, m, dice.length(70)})};
  const bool has_mask = dice.chance();
  const bool has_bias = dice.chance();
  if (has_mask) inputs.push_back(mask(dice.broadcastable(scores)));
  if (has_bias) inputs.emplace_back(dice.broadcastable(scores));
  const auto op = [=](const Tensors& x) {
    AttentionOptions all = options;
    if (has_mask) all.allow = x[3];
    if (has_bias) all.bias = x.back();
    return attention(x[0], x[1], x[2], all);
  };
  return {fmt::format("attention, causal {}, window {}, dropout {}, mask {}", options.causal,
                      options.window, options.dropout, has_mask),
          op, inputs};
}

Sample random_linear(Dice& dice) {
  const Shape leading = join(dice.shape(dice.between(0, 2), 3), dice.length(150));
  const Dim in = dice.length(600);
  const Dim out = dice.length(400);
  if (dice.chance()) return SAMPLE(linear(x[0], x[1]), join(leading, in), {out, in});
  return SAMPLE(linear(x[0], x[1], x[2]), join(leading, in), {out, in}, {out});
}

Sample random_norm(Dice& dice) {
  const Shape width = join(dice.shape(dice.between(0, 1), 3), 2 + dice.length(300));
  const Shape shape = join(dice.shape(dice.between(0, 2), 20), width);
  const NormOptions options{width.size(), dice.chance() ? 1e-5 : 1e-2};
  if (dice.chance()) return SAMPLE(rms_norm(x[0], x[1], options), shape, width);
  if (dice.chance()) return SAMPLE(layer_norm(x[0], {}, {}, options), shape);
  return SAMPLE(layer_norm(x[0], x[1], x[2], options), shape, width, width);
}

Sample random_cross_entropy(Dice& dice) {
  const Shape rows = dice.shape(dice.between(0, 2), 12);
  const Dim classes = dice.length(3000);
  const CrossEntropyOptions options{Reduction(dice.between(0, 2)), dice.chance() ? 0 : -100,
                                    dice.chance() ? 0.1 : 0};
  return SAMPLE(cross_entropy(x[0], x[1], options), join(rows, classes), ids(classes, rows));
}

Sample random_rotary(Dice& dice) {
  const Shape rows = dice.shape(dice.between(1, 3), 7);
  const Dim dims = 2 * dice.length(40);
  const bool interleaved = dice.chance();
  return SAMPLE(rotary(x[0], rotation(x[1], dims, {100, interleaved, x[0].dtype()})),
                join(rows, dims + dice.between(0, 3)), ids(500, rows.from(dice.chance() ? 0 : -1)));
}

Sample random_activation(Dice& dice) {
  using enum Activation;
  const Activation kinds[] = {relu, relu_squared, gelu, gelu_tanh, silu, softplus};
  const Activation kind = kinds[dice.between(0, 5)];
  return SAMPLE(activate(x[0], kind), dice.shape(dice.between(0, 3), 45));
}

TEST_CASE("fused equals composed for random shapes, strides and options") {
  check_fused_equals_composed(Path::attention_backward, 200, random_attention);
  check_fused_equals_composed(Path::linear, 100, random_linear);
  check_fused_equals_composed(Path::norm_backward, 100, random_norm);
  check_fused_equals_composed(Path::cross_entropy_backward, 100, random_cross_entropy);
  check_fused_equals_composed(Path::rotary, 60, random_rotary);
  check_fused_equals_composed(Path::activation_backward, 60, random_activation);
}

TEST_CASE("a product of random shape and strides is the sum of its terms") {
  for (Dim trial = 0; trial < 100; ++trial) {
    Dice dice(Key(trial).fold("matmul"));
    const Shape leading = dice.shape(2, 2);
    const Dim depth = dice.length(300);
    const Input left = join(dice.broadcastable(leading), {dice.length(70), depth});
    const Input right = join(dice.broadcastable(leading), {depth, dice.length(70)});
    const Sample product = SAMPLE(matmul(x[0], x[1]), left, right);
    const Sample terms = SAMPLE(sum(unsqueeze(x[0], -1) * unsqueeze(x[1], -3), -2), left, right);
    INFO("trial " << trial << ": " << product.name());
    const DType dtype = dice.chance() ? DType::f32 : DType::f64;
    Tensors inputs;
    for (const Tensor& x : product.draw(dtype)) inputs.push_back(lay_out(x, dice.layout()));
    const UseSettings settings({.blas_only = dice.chance()});
    check_agreement(evaluate(product, inputs), expected_of(terms, inputs), dtype);
  }
}

TEST_CASE("transposed convolution is the adjoint of convolution") {
  for (Dim trial = 0; trial < 100; ++trial) {
    CAPTURE(trial);
    Dice dice(Key(trial).fold("adjoint"));
    const Dim rank = dice.between(1, 3);
    const Shape kernel = dice.shape(rank, 3);
    ConvOptions options{.stride = dice.shape(rank, 3),
                        .padding = Padding::uneven({}, {}),
                        .dilation = dice.shape(rank, 2),
                        .groups = dice.between(1, 3),
                        .padding_mode = dice.chance() ? PaddingMode::zeros : PaddingMode::circular};
    Shape size;
    Shape left_over;
    Shape before;
    Shape after;
    for (Dim axis = 0; axis < rank; ++axis) {
      const Dim reach = options.dilation[axis] * (kernel[axis] - 1) + 1;
      before.push_back(dice.between(0, reach - 1));
      after.push_back(dice.between(0, reach - 1));
      size.push_back(reach + dice.between(0, 6));
      const Dim padded = size[axis] + before[axis] + after[axis];
      left_over.push_back((padded - reach) % options.stride[axis]);
    }
    options.padding = Padding::uneven(before, after);
    const Shape channels = dice.shape(2, 3);
    const Shape weight_shape = join({channels[0] * options.groups, channels[1]}, kernel);
    const Shape x_shape = join({2, channels[1] * options.groups}, size);
    const Tensor weight = lay_out(normal(dice.key(), weight_shape, in_f64), dice.layout());
    const Tensor x = lay_out(normal(dice.key(), x_shape, in_f64), dice.layout());

    const Tensor forward = conv(x, weight, {}, options);
    const Tensor y = lay_out(normal(dice.key(), forward.shape(), in_f64), dice.layout());
    options.output_padding = left_over;
    const Tensor back = conv_transpose(y, weight, {}, options);
    REQUIRE(back.shape() == x.shape());
    CHECK_CLOSE(sum(back * x), sum(forward * y), 1e-11);
  }
}

TEST_CASE("attention's peak memory is linear in the length, forward and backward") {
  const auto peak_at = [](Dim length) {
    const Tensor x = variable(normal(Key(0), {2, length, 16}));
    const Tensor allow = bernoulli(Key(1), {length}, 0.9);
    release_cached_memory();
    const Dim before = memory_stats().live_bytes;
    const AttentionOptions options{.allow = allow, .causal = true, .dropout = 0.1, .key = Key(2)};
    backward(sum(attention(x, x, x, options)), {x});
    return memory_stats().peak_bytes - before;
  };
  const UseSettings settings({.threads = 2});
  CHECK(peak_at(4096) <= 4.2 * peak_at(1024));
  const NoFusion composed;
  CHECK(peak_at(1024) > 12 * peak_at(256));
}

}  // namespace
}  // namespace reel::test
