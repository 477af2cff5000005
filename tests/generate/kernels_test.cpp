// The kernels for decoding's shapes, against compositions in f64.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

Tensor wide(const Tensor& x) { return x.defined() ? cast(x, DType::f64) : x; }

/// Random values, in rows that have NaN between them.
Tensor with_gaps(std::uint64_t seed, const Shape& shape, DType dtype = DType::f32) {
  const Tensor gap = full(join(shape.first(-1), {3}), std::nan(""));
  return slice(cast(concat({normal(Key(seed), shape), gap}, -1), dtype), -1, 0, shape[-1]);
}

/// On every vector target, `run` is close to `want`, with the same bits on 1, 2 and 3 threads.
void check_everywhere(const std::function<Tensor()>& run, const Tensor& want, double tolerance) {
  for (const std::string& target : detail::vector_targets()) {
    Tensor alone;
    for (const Dim threads : {1, 2, 3}) {
      CAPTURE(target, threads);
      const UseSettings settings({.threads = threads, .vector_target = target});
      if (threads == 1) alone = run();
      CHECK(same_bits(run(), alone));
    }
    CHECK_CLOSE(wide(alone), want, tolerance);
  }
}

TEST_CASE("linear is right for few rows and many, with an f32 or a bf16 weight in either order") {
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  for (const Shape& size : {Shape{1, 531, 259}, Shape{2, 1, 3}, Shape{7, 48, 1},
                            Shape{16, 67, 1030}, Shape{17, 35, 21}, Shape{40, 403, 419}}) {
    CAPTURE(dtype, size);
    const Tensor x = with_gaps(1, {size[0], size[1]});
    const Tensor bias = size[0] == 2 ? Tensor() : with_gaps(2, {size[2]}, dtype);
    for (const Tensor& weight :
         {with_gaps(3, {size[2], size[1]}, dtype), transpose(with_gaps(4, size.from(1), dtype)),
          slice(with_gaps(5, {size[2], 2 * size[1]}, dtype), 1, 0, 2 * size[1], 2)}) {
      const Tensor want = linear(wide(x), wide(weight), wide(bias));
      check_everywhere([&] { return linear(x, weight, bias); }, want, 1e-4);
      const UseSettings settings({.blas_only = true});
      CHECK_CLOSE(wide(linear(x, weight, bias)), want, 1e-4);
    }
  }
}

TEST_CASE("few rows read the weight in place, unless OpenBLAS is asked for and can read it") {
  const Tensor x = ones({2, 16});
  const auto in_place = [&](DType dtype, bool blas_only) {
    const UseSettings settings({.blas_only = blas_only});
    return count_path(Path::gemv, [&] { linear(x, ones({16, 16}, {.dtype = dtype})); }) == 1;
  };
  CHECK(in_place(DType::bf16, false));
  CHECK(in_place(DType::bf16, true));
  CHECK_FALSE(in_place(DType::f32, true));
  const UseSettings settings({.blas_only = false});
  CHECK(in_place(DType::f32, false) == cpu_info().tile_kernel);
}

/// Small whole numbers, whose sums are exact in any order and in bf16 products.
Tensor small_whole_numbers(std::uint64_t seed, const Shape& shape) {
  return cast(randint(Key(seed), shape, -3, 4), DType::f32);
}

TEST_CASE("a bf16 weight is never widened whole, forward or backward") {
  const Shape shape = GENERATE(Shape{1290, 1100}, Shape{5, 140'000});
  const Tensor values = small_whole_numbers(1, shape);
  const Tensor stored = cast(values, DType::bf16);
  const Tensor bias = small_whole_numbers(2, {shape[0]});
  const std::vector<Tensor> layouts{stored, transpose(contiguous(transpose(stored))),
                                    select(stack({stored, stored}, -1), -1, 0)};
  for (const Dim rows : {1, 5, 17}) {
    const Tensor x = variable(small_whole_numbers(3, {rows, shape[1]}));
    const Tensor seed = small_whole_numbers(4, {rows, shape[0]});
    const Tensor want = detach(linear(x, values, bias));
    const Tensor want_gradient = matmul(seed, values);
    // What `compute` holds at its peak, beyond its result, must be under half the weight in f32.
    const auto checked = [&](const std::function<Tensor()>& compute) {
      release_cached_memory();
      Tensor result = compute();
      CHECK(memory_stats().peak_bytes - memory_stats().live_bytes < 2 * shape.numel());
      return result;
    };
    for (const Tensor& weight : layouts) {
      for (const std::string_view way : {"best", "least target", "OpenBLAS", "bf16 products"}) {
        CAPTURE(shape, rows, weight.strides(), way);
        const auto targets = detail::vector_targets();
        const UseSettings settings(
            {.vector_target = way == "least target" ? targets.back() : targets.front(),
             .blas_only = way == "OpenBLAS",
             .emulates_bf16 = way == "bf16 products"});
        const MixedPrecision mixed(way == "bf16 products" ? Precision::bf16 : Precision::full);
        const Tensor y = checked([&] { return linear(x, weight, cast(bias, DType::bf16)); });
        const Tensor gradient = checked([&] { return backward(y, {x}, {.seed = seed})[x]; });
        CHECK(all(y == want).item<bool>());
        CHECK(all(gradient == want_gradient).item<bool>());
      }
    }
  }
}

TEST_CASE("attention is right for few queries, with grouped heads, masks, a bias and a window") {
  struct Case {
    Dim heads, kv_heads, queries, keys, width, value_width;
  };
  for (const Case c : {Case{9, 3, 1, 150, 64, 64}, Case{4, 4, 5, 14, 32, 32},
                       Case{7, 1, 3, 131, 19, 5}, Case{2, 2, 8, 2, 1, 144}}) {
    const Tensor q = with_gaps(1, {2, c.heads, c.queries, c.width});
    const Tensor k = with_gaps(2, {2, c.kv_heads, c.keys, c.width});
    const Tensor v = with_gaps(3, {2, c.kv_heads, c.keys, c.value_width});
    const Tensor some_keys = bernoulli(Key(4), {2, 1, 1, c.keys}, 0.7);
    const Tensor some_heads = bernoulli(Key(5), {c.heads, c.queries, 1}, 0.5);
    const Tensor bias = transpose(normal(Key(6), {c.heads, c.keys, c.queries}));
    for (const AttentionOptions& options :
         {AttentionOptions{}, AttentionOptions{.allow = some_keys, .causal = true},
          AttentionOptions{.allow = some_heads, .bias = bias, .window = 2},
          AttentionOptions{.bias = bias, .causal = true, .window = 70}}) {
      CAPTURE(c.heads, options.causal, options.window);
      AttentionOptions exact = options;
      exact.bias = wide(options.bias);
      const auto run = [&] { return attention(q, k, v, options); };
      check_everywhere(run, attention(wide(q), wide(k), wide(v), exact), 1e-5);
      CHECK((count_path(Path::decode_attention, run) == 1) == cpu_info().tile_kernel);
    }
  }
}

TEST_CASE("backward finds the weights of few queries again, even from huge scores") {
  const Tensor q = 1e4 * normal(Key(1), {4, 2, 24});
  const Tensor k = 1e4 * normal(Key(2), {2, 70, 24});
  const Tensor v = variable(normal(Key(3), {2, 70, 1}));
  // Each of the 8 queries hands out a weight of 1.
  CHECK_CLOSE(sum(backward(sum(attention(q, k, v)), {v})[v]), full({}, 8), 1e-6);
}

TEST_CASE("top-k of a long line equals a stable sort, with ties, infinities and NaN") {
  constexpr Dim length = 1003;
  const Tensor noise = normal(Key(1), {length}, in_f64);
  const Tensor rising = cast(arange(0, length), DType::f64);
  const Tensor ties = cast(randint(Key(2), {length}, 0, 9), DType::f64);
  for (const Tensor& line :
       {noise, rising, -rising, ties, where(noise > 2.7, noise, -infinity),
        where(noise < -2.5, std::nan(""), where(noise > 2.5, infinity, noise))}) {
    const auto values = line.to_vector<double>();
    std::vector<Dim> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](Dim i, Dim j) {
      return !std::isnan(values[j]) && !(values[i] <= values[j]);
    });
    for (const std::string& target : detail::vector_targets()) {
      const UseSettings settings({.vector_target = target});
      for (const Dim k : {1, 14, 200, 700}) {
        CAPTURE(target, k);
        const std::vector<Dim> want(order.begin(), order.begin() + k);
        CHECK(topk(line, k).indices.to_vector<Dim>() == want);
        CHECK(topk(cast(line, DType::f32), k).indices.to_vector<Dim>() == want);
      }
    }
  }
}

}  // namespace
}  // namespace reel::test
