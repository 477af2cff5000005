#include "cpu/gemm/engine_functions.hpp"
#include "cpu/gemm/threading.hpp"
#include "quantized/formats.hpp"
#include "runtime/uneven_threads.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

/// x as the int8 engines see it: each 32 on a scale of their own.
Tensor rounded_to_int8(const Tensor& x) {
  std::vector<float> values = x.to_vector<float>();
  for (auto run = values.begin(); run != values.end(); run += 32) {
    float size = 0;
    for (auto at = run; at != run + 32; ++at) size = std::max(size, std::abs(*at));
    for (auto at = run; size > 0 && at != run + 32; ++at) {
      *at = std::nearbyint(*at * (127 / size)) * (size / 127);
    }
  }
  return f32(values, x.shape());
}

Tensor in_f64_product(const Tensor& x, const Tensor& weight) {
  return cast(linear(cast(x, DType::f64), cast(weight, DType::f64)), DType::f32);
}

/// The product by the engine that uses no dot-product instruction, which this CPU may pass over.
Tensor without_dot_products(const Tensor& x, const Tensor& weight) {
  Tensor y = zeros({x.size(0), weight.size(0)});
  detail::host::multiply_in_int8(
      detail::host::int8_kernels(),
      {detail::view(x), detail::view(transpose(weight)), detail::View(), detail::view(y)});
  return y;
}

/// Calls check(product) for each int8 engine on each vector target.
void for_each_int8_engine(
    const std::function<void(Tensor (*)(const Tensor&, const Tensor&))>& check) {
  const auto by_linear = [](const Tensor& x, const Tensor& weight) {
    return linear(x, clone(weight));
  };
  for (const std::string& target : detail::vector_targets()) {
    CAPTURE(target);
    const UseSettings settings({.vector_target = target});
    check(by_linear);
    check(without_dot_products);
    const UseSettings tiles(
        {.emulates_bf16 = true, .bf16_instructions = detail::Bf16Instructions::amx});
    check(by_linear);
  }
}

TEST_CASE("each int8 engine gives the product of the rounded input and the decoded weight") {
  // Random bytes reach every code and every scale.
  const NamedTensors oracle = load(REEL_SOURCE_DIR "/tests/reference/quantized.gguf");
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    const Tensor random_bytes = reshape(oracle.at(to_string(dtype)), {1, 512});
    const Tensor weight = concat({cast(normal(Key(1), {36, 512}), dtype), random_bytes}, 0);
    for (const Dim rows : {1, 19}) {
      const Tensor x = normal(Key(2), {rows, 512}) * exp(normal(Key(3), {512}));
      const Tensor want = in_f64_product(rounded_to_int8(x), weight);
      for_each_int8_engine([&](auto product) {
        const Tensor got = product(x, weight);
        CHECK(relative_error(slice(got, 1, 0, 36), slice(want, 1, 0, 36)) < 1e-5);
        CHECK(relative_error(select(got, 1, 36), select(want, 1, 36)) < 1e-5);
      });
    }
  }
}

TEST_CASE("the largest codes and inputs do not saturate any engine's sums") {
  const Tensor signs = f32({1, -1}, {2, 1});
  const Tensor x = expand(concat({signs, signs, signs, signs}, 0), {8, 256}) * 5;
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    // One value of the other sign puts all others at the far end of the codes.
    const Tensor values = where(arange(0, 256) == 0, -1.001, ones({2, 256})) * signs;
    for (const Tensor& weight : {cast(values, dtype), cast(expand(signs, {2, 256}), dtype)}) {
      for_each_int8_engine(
          [&](auto product) { CHECK_CLOSE(product(x, weight), in_f64_product(x, weight), 1e-5); });
    }
  }
}

TEST_CASE("an int8 product's bits depend on neither threads, rows, packing, strides nor engine") {
  for (const DType dtype : {DType::q8_0, DType::q4_0, DType::q5_k, DType::q6_k}) {
    CAPTURE(dtype);
    const Tensor weight = cast(normal(Key(4), {200, 256}), dtype);
    const Tensor x = normal(Key(5), {101, 256});
    Tensor y;
    CHECK(count_path(Path::packed_weight, [&] { y = linear(x, weight); }) == 1);
    for (const Dim threads : {Dim{1}, Dim{2}, uneven_threads}) {
      const UseSettings settings({.threads = threads});
      CHECK(same_bits(linear(x, weight), y));
      CHECK(same_bits(linear(select(x, 0, 77), weight), select(y, 0, 77)));
    }
    CHECK(same_bits(linear(transpose(contiguous(transpose(x))), weight), y));
    CHECK(same_bits(linear(x, slice(weight, 0, 7, 90)), slice(y, 1, 7, 90)));
    CHECK(same_bits(without_dot_products(x, weight), y));
    const UseSettings tiles(
        {.emulates_bf16 = true, .bf16_instructions = detail::Bf16Instructions::amx});
    CHECK(same_bits(linear(x, weight), y));
  }
}

TEST_CASE("a packed weight keeps its bytes, and stays packed while it is looked up") {
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    const Tensor plain = cast(normal(Key(6), {70, 512}), dtype);
    const Tensor weight = clone(plain);
    const Tensor ids = i64({69, 0, 33});
    const auto step = [&] { linear(embedding(ids, weight), weight); };
    CHECK(count_path(Path::packed_weight, [&] { step(), step(), step(); }) == 3);
    CHECK(same_bits(embedding(ids, weight), embedding(ids, decoded(plain))));
    CHECK(same_blocks(weight, plain));
  }
}

TEST_CASE("the exact mode decodes and multiplies in f32, and gradients reach the input") {
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    // Both sides are longer than a part that is decoded at once.
    const Tensor weight = cast(normal(Key(7), {dtype == DType::q4_0 ? 1100 : 40, 512}) / 20, dtype);
    const Tensor plain = decoded(weight);
    const Tensor bias = normal(Key(8), {weight.size(0)});
    const Tensor x = variable(normal(Key(9), {3, 7, 512}));
    const Tensor want = linear(x, plain, bias);
    const Tensor seed = normal(Key(10), want.shape());
    const Tensor gradient = backward(want, {x}, {.seed = seed})[x];
    const auto check = [&](double tolerance) {
      const Tensor y = linear(x, weight, bias);
      CHECK(relative_error(y, want) < tolerance);
      CHECK_CLOSE(backward(y, {x}, {.seed = seed})[x], gradient, 2e-5);
    };
    CHECK(count_path(Path::int8, [&] { check(0.01); }) == 1);
    CHECK(count_path(Path::int8, [&] {
            const ExactProducts exact;
            check(1e-6);
          }) == 0);
    const NoFusion no_fusion;
    check(1e-6);
  }
}

TEST_CASE("the fused layers take quantized weights, forward and backward") {
  const auto weight = [](int key, Dim out, Dim in, DType dtype) {
    return cast(normal(Key(key), {out, in}) / 16, dtype);
  };
  const std::vector<Tensor> weights{
      weight(1, 256, 64, DType::q4_0), weight(2, 256, 64, DType::q8_0),
      weight(3, 64, 256, DType::q6_k), weight(4, 50, 64, DType::q5_0)};
  const Tensor x = variable(normal(Key(5), {400, 64}));
  const auto loss = [&](const auto& as) {
    const Tensor y = feed_forward(x, {.up = {as(weights[0]), ones({256})},
                                      .gate = {as(weights[1])},
                                      .down = {as(weights[2])},
                                      .activation = Activation::silu,
                                      .residual = x});
    return linear_cross_entropy(y, as(weights[3]), randint(Key(6), {400}, 0, 50));
  };
  const Tensor want = loss(decoded);
  const Tensor gradient = backward(want, {x})[x];
  for (const Precision precision : {Precision::full, Precision::bf16}) {
    const UseSettings settings({.emulates_bf16 = true});
    const MixedPrecision mixed(precision);
    const Tensor got = loss(std::identity());
    CHECK_CLOSE(got, want, 1e-3);
    CHECK(relative_error(backward(got, {x})[x], gradient) < 0.02);
  }
}

TEST_CASE("no product widens a quantized weight whole") {
  const Tensor weight = zeros({4096, 2048}, {DType::q4_0});
  const Tensor x = variable(ones({2, 2048}));
  const auto peak_of_step = [&] {
    release_cached_memory();
    const Dim before = memory_stats().live_bytes;
    backward(sum(linear(x, weight)), {x});
    return memory_stats().peak_bytes - before;
  };
  CHECK(peak_of_step() < weight.numel());
  const ExactProducts exact;
  CHECK(peak_of_step() < weight.numel());
  const NoFusion no_fusion;
  CHECK(peak_of_step() < 2 * weight.numel());
}

TEST_CASE("a NaN in the input reaches its row of an int8 product, and no other") {
  const Tensor x = ones({8, 64});
  assign(select(select(x, 0, 1), 0, 40), std::nan(""));
  assign(select(x, 0, 2), 0);
  for_each_int8_engine([&](auto product) {
    const Tensor y = product(x, ones({3, 64}, {DType::q8_0}));
    CHECK(same_bits(all(is_finite(y), 1), arange(0, 8) != 1));
    CHECK(distance(select(y, 0, 2), zeros({3})) == 0);
  });
}

TEST_CASE("rounding for sample inputs loses far less on such inputs than a cast") {
  // The inputs lie near a few directions, and one channel is far larger than the rest.
  const Tensor mixing = normal(Key(1), {24, 256}) * where(arange(0, 256) == 9, 30, ones({256}));
  const auto inputs = [&](int key) {
    return matmul(normal(Key(key), {600, 24}), mixing) + normal(Key(key).fold(1), {600, 256});
  };
  const Tensor sample = inputs(2);
  const Tensor moments = matmul(transpose(sample), sample);
  const Tensor weight = normal(Key(4), {20, 256});
  const auto loss = [&](const Tensor& q) {
    return relative_error(linear(inputs(3), decoded(q)), linear(inputs(3), weight));
  };
  for (const DType dtype : quantized_dtypes) {
    CAPTURE(dtype);
    const Tensor q = quantize(weight, dtype, moments);
    CHECK(loss(q) < 0.4 * loss(cast(weight, dtype)));
    const UseSettings settings({.threads = uneven_threads});
    CHECK(same_blocks(quantize(weight, dtype, moments), q));
  }
  CHECK(loss(quantize(weight, DType::q4_0, zeros({256, 256}))) < 0.15);
  CHECK_REFUSED(quantize(weight, DType::bf16, moments), "must be quantized");
  CHECK_REFUSED(quantize(weight, DType::q4_0, eye(32)), "must be [256, 256]");
  CHECK_REFUSED(quantize(weight, DType::q4_0, 2 - eye(256)), "not those of any inputs");
  CHECK_REFUSED(quantize(weight, DType::q4_0, moments * infinity), "NaN or infinity");
}

}  // namespace
}  // namespace reel::test
