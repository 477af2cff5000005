#include "expect.hpp"

namespace reel::compatibility::v2 {
namespace {

void use_array_ops() {
  const Tensor x = from_values<float>({3, -1.5, 2, 0}, {2, 2});
  const Tensor row = from_values<float>({3, 4});
  expect(floor(x) + ceil(x) + round(x) + trunc(x), {12, -6, 8, 0});
  expect(floor_divide(x, 2) + remainder(x, 2), {2, -0.5, 1, 0});
  expect(lerp(x, x + 2, 0.5), {4, -0.5, 3, 1});
  expect(index_add(x, 0, arange(1, 2), unsqueeze(row, 0)), {3, -1.5, 5, 4});
  expect(nonzero(x), {0, 0, 0, 1, 1, 0});
  expect(masked_select(x, x > 0), {3, 2});
  expect(masked_rows(x, row > 3), {2, 0});
  expect(repeat(row, {2}) + repeat_interleave(row, 2, 0), {6, 7, 7, 8});
  expect(roll(x, {1}, {0}), {2, 0, 3, -1.5});
  expect(argmin(x), {1, 1});
  expect(sort(x, -1, {.descending = false}).values, {-1.5, 3, 0, 2});
  expect(argsort(row, 0, {.descending = true}), {1, 0});
  expect(prod(row) + square(stddev(row, {0}, {.correction = 1})), {12.5});
  expect(vector_norm(row, {0}, {.keep_dims = true, .order = 2}), {5});
  expect(einsum("ij,j->i", {x, row}), {3, 6});
  expect(normalize(row), {0.6, 0.8});
  expect(cosine_similarity(row, row) + cosine_loss(row, row, zeros({})), {2});
  expect(contrastive_loss(x, x, {.reduction = Reduction::mean, .scale = 1e-9, .mask = {}}),
         {0.69315});
  expect(huber_loss(row, row + 3, {.reduction = Reduction::sum, .delta = 1}), {5});
  expect(kl_divergence(log(row / 7), row / 7, {.reduction = Reduction::sum, .log_targets = false}),
         {0});
  expect(cross_entropy(zeros({1, 2}), unsqueeze(row / 7, 0)), {0.69315});
  expect(add_linear(clone(row), row, x, Tensor()), {6, 10});
  expect(glu(row, -row, Activation::relu), {0, 0});
  expect(feed_forward(row, {.up = {.weight = x, .bias = {}},
                            .gate = {},
                            .down = {x},
                            .activation = Activation::relu,
                            .residual = row}),
         {3, 10});
  expect(draw_tokens(x, {{.key = Key(1), .temperature = 0},
                         {.temperature = 1, .top_k = 1, .top_p = 1, .min_p = 0}}),
         {0, 0});
}

void use_image_ops() {
  const Tensor x = from_values<float>({1, 2, 3, 6}, {1, 1, 2, 2});
  expect(max_pool(x, {2, 2}, {.stride = 2, .padding = 0, .dilation = 1, .ceil_mode = true}), {6});
  expect(
      avg_pool(x, {2, 2}, {.stride = 2, .padding = 0, .ceil_mode = false, .count_padding = false}),
      {3});
  expect(adaptive_max_pool(x, {1, 1}) + adaptive_avg_pool(x, {1, 1}), {9});
  expect(interpolate(x, {1, 1},
                     {.mode = Interpolation::linear, .align_corners = false, .antialias = true}),
         {3});
  for (const Interpolation mode :
       {Interpolation::nearest, Interpolation::nearest_exact, Interpolation::bicubic}) {
    expect_shape(upsample(x, 2, {mode}), {1, 1, 4, 4});
  }
  const RunningStatistics running{.mean = zeros({1}), .variance = ones({1}), .batches = {}};
  const Tensor y =
      batch_norm(x, {}, {}, {.running = running, .training = true, .momentum = 0.5, .eps = 1e-5});
  expect(is_near(y, group_norm(x, 1, ones({1}), zeros({1}), 1e-5)));
  expect(running.mean, {1.5});
}

void use_attention_ops() {
  const Tensor x = normal(Key(1), {1, 3, 4});
  const Tensor pool = zeros({1, 1, page_length, 4});
  const PageTable table({PagedSequence{.count = 3, .length = 3, .pages = {0}}}, cpu());
  write_pages(pool, x, table);
  expect(table.sequences().size() == 1);
  expect(is_near(paged_attention(x, pool, pool, table,
                                 {.causal = true,
                                  .window = 0,
                                  .scale = 0.5,
                                  .soft_cap = 9,
                                  .distance_bias = {},
                                  .bias = {},
                                  .scores = nullptr}),
                 attention(x, x, x, {.causal = true, .scale = 0.5, .soft_cap = 9})));
  expect(is_near(attention(x, x, x, {.boundaries = arange(0, 4), .distance_bias = {}}), x));
  RotaryScaling scaling;
  for (const RotaryRule rule :
       {RotaryRule::linear, RotaryRule::yarn, RotaryRule::dynamic, RotaryRule::long_rope}) {
    scaling.rule = rule;
    expect((scaling == RotaryScaling()) == (rule == RotaryRule::linear));
  }
  expect(scaling.attention_factor == 1 && scaling.truncate &&
         scaling.short_factors == scaling.long_factors);
}

void use_dtypes() {
  static_assert(compute_dtype(DType::u16) == DType::i64 && is_storage_only(DType::f16));
  static_assert(is_quantized(DType::q4_k) && block_length(DType::q8_0) == 32 &&
                size_of(DType::q4_0, 64) == 36);
  const Tensor values = normal(Key(2), {4, 32});
  const Tensor x = normal(Key(3), {64, 32});
  const Tensor weight = variable(clone(values));
  const Revision before = revision(weight);
  freeze(weight);
  rebind(weight, quantize(values, DType::q8_0, matmul(transpose(x, 0, 1), x)));
  expect(weight.dtype() == DType::q8_0 && !(revision(weight) == before));
  const ExactProducts exact;
  const BatchInvariant invariant;
  expect(is_near(linear(x, weight), linear(x, cast(weight, DType::f32))));
  for (const MatrixEngine& engine : cpu_info().matrix_engines) {
    expect(!engine.in_use || (!engine.name.empty() && !engine.description.empty()));
  }
}

}  // namespace

void use_ops() {
  use_array_ops();
  use_image_ops();
  use_attention_ops();
  use_dtypes();
}

void use_files() {
  write_file("lines.txt", "a\nb\n");
  LineReader reader("lines.txt");
  expect(reader.next(5) == std::vector<std::string>{"a", "b"});
  MatrixWriter matrix("rows.safetensors", "rows", 2);
  matrix.add(ones({1, 2}));
  expect(matrix.finish({{"note", "x"}}) == 1);
  save({{"x", ones({2}, {DType::f16})}}, "half.safetensors");
  expect(load("half.safetensors", {.map = true, .widen_f16 = false}).at("x").dtype() == DType::f16);
  expect(TensorFile("half.safetensors").dtype("x") == DType::f16);
  train::TokenWriter tokens("tokens.bin", DType::u16);
  tokens.add({7, 8});
  expect(tokens.size() == 2);
  tokens.finish();
  expect(map_tokens("tokens.bin", DType::u16), {7, 8});
}

}  // namespace reel::compatibility::v2
