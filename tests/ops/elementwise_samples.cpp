#include "ops/sample.hpp"

namespace reel::test {
namespace {

const Shape small{batch, 5};
const Shape large{211, 331};

/// An op of one tensor, on a small input and on a large one.
void add_unary(Samples& samples, const Sample& sample) {
  samples.push_back(sample);
  samples.push_back(Sample(sample).threaded());
  samples.back().inputs[0].shape = large;
}

Samples unary_samples() {
  const std::vector<Path> kernels{Path::activation, Path::activation_backward};
  return {
      SAMPLE(-x[0], small),
      SAMPLE(abs(x[0]), small),
      SAMPLE(sign(x[0]), small),
      SAMPLE(square(x[0]), small),
      SAMPLE(exp(x[0]), small),
      SAMPLE(log(x[0]), positive(small)),
      SAMPLE(log1p(x[0]), positive(small)),
      SAMPLE(sqrt(x[0]), positive(small)),
      SAMPLE(rsqrt(x[0]), positive(small)),
      SAMPLE(pow(x[0], 3), small),
      SAMPLE(pow(x[0], -0.75), positive(small)),
      SAMPLE(sin(3 * x[0]), small),
      SAMPLE(cos(3 * x[0]), small),
      SAMPLE(erf(x[0]), small),
      SAMPLE(tanh(x[0]), small),
      SAMPLE(sigmoid(x[0]), small),
      SAMPLE(clamp(x[0], -0.5, 0.75), small),
      SAMPLE(leaky_relu(x[0], 0.3), small),
      SAMPLE(elu(x[0], 1.5), small),
      SAMPLE(relu(x[0]), small).fused(kernels),
      SAMPLE(relu_squared(x[0]), small).fused(kernels),
      SAMPLE(gelu(x[0]), small).fused(kernels),
      SAMPLE(gelu_tanh(x[0]), small).fused(kernels),
      SAMPLE(silu(x[0]), small).fused(kernels),
      SAMPLE(softplus(x[0]), small).fused(kernels),
      SAMPLE(dropout(Key(7), x[0], 0.3), small).fused({Path::dropout}),
  };
}

}  // namespace

Samples elementwise_samples() {
  Samples samples{
      SAMPLE(x[0] + x[1], {batch, 1, 4}, {2, 1}),
      SAMPLE(x[0] - x[1], scalar(), small),
      SAMPLE(x[0] * x[1], {batch, 1}, {4}),
      SAMPLE(x[0] * x[0], small),
      SAMPLE(x[0] / x[1], small, positive({5})),
      SAMPLE(2 - 3 / x[0] + x[0] / 4, positive(small)),
      SAMPLE(x[0] + x[1], large, {331}).threaded(),
      SAMPLE(x[0] - x[1], {211, 1}, large).threaded(),
      SAMPLE(x[0] * x[1], large, large).threaded(),
      SAMPLE(x[0] / x[1], {23, 1, 97}, positive({37, 97})).threaded(),
      SAMPLE(x[0] * x[1] - 3, ids(9, small), ids(9, {5})),
      SAMPLE(maximum(x[0], x[1]), small, {5}),
      SAMPLE(minimum(x[0], x[1]), {batch, 1}, small),
      SAMPLE(maximum(x[0], 0.25), large).threaded(),
      SAMPLE(pow(x[0], 0), small),
      SAMPLE(pow(x[0], 1), small),
      SAMPLE(pow(x[0], 2), small),
      SAMPLE(activate(x[0], Activation::silu), small).fused({Path::activation}),
      SAMPLE(activate(x[0], Activation::softmax), small),

      SAMPLE(x[0] == x[1], ids(2, small), ids(2, {5})),
      SAMPLE(x[0] != x[1], mask(small), mask({5})),
      SAMPLE(x[0] < x[1], large, {331}).threaded(),
      SAMPLE(x[0] <= x[1], ids(3, small), ids(3, small)),
      SAMPLE(x[0] > 0.25, small),
      SAMPLE(x[0] >= x[1], small, {batch, 1}),
      SAMPLE(x[0] & x[1], mask(small), mask({5})),
      SAMPLE(x[0] | x[1], mask(small), mask({5})),
      SAMPLE(x[0] ^ ~x[1], mask(small), mask({5})),
      SAMPLE(is_nan(log(x[0])), small),
      SAMPLE(is_finite(1 / relu(x[0])), small),
      SAMPLE(where(x[0], x[1], x[2]), mask({batch, 1}), small, {5}),
      SAMPLE(where(x[0], 2, x[1]), mask(large), large).threaded(),
      SAMPLE(where(x[1], x[0], -3), small, mask({5})),
      SAMPLE(tril(x[0], 1), {batch, 3, 5}),
      SAMPLE(triu(x[0], -1), {batch, 4, 3}),

      SAMPLE(clone(x[0]), small),
      SAMPLE(contiguous(transpose(x[0])), large).threaded(),
      SAMPLE(cast(cast(x[0], DType::f64), x[0].dtype()), small),
      SAMPLE(cast(x[0], DType::i64), positive(small)),
      SAMPLE(to_device(x[0], cpu()), small),
  };
  for (const Sample& sample : unary_samples()) add_unary(samples, sample);
  return samples;
}

}  // namespace reel::test
