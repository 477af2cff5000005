#include "ops/sample.hpp"

namespace reel::test {
namespace {

Samples selections() {
  const Shape small{batch, 2, 5};
  return {
      SAMPLE(argmin(x[0], 1), small),
      SAMPLE(sort(x[0]).values, small),
      SAMPLE(sort(x[0], 0, {.descending = true}).values, {37, batch}),
      SAMPLE(argsort(x[0], 1), {5, 901, 7}).threaded(),
      SAMPLE(argsort(x[0]), ids(1000, {70001})).threaded(),
      SAMPLE(nonzero(x[0]), mask(small)),
      SAMPLE(masked_select(x[0], x[1]), small, mask({2, 1})),
      SAMPLE(masked_rows(x[0], x[1]), small, mask({batch, 2})),
      SAMPLE(index_add(x[0], 1, x[1], x[2]), {batch, 3}, ids(3, {5}), {batch, 5}),
      SAMPLE(index_add(x[0], 0, x[1], x[2]), {31, 67}, ids(31, {401}), {401, 67}).threaded(),
      SAMPLE(repeat(x[0], {2, 1, 3}), {batch, 2}),
      SAMPLE(repeat_interleave(x[0], 2, 0), {batch, 2}),
      SAMPLE(roll(x[0], {1, -2}, {0, 2}), small),
      SAMPLE(floor_divide(x[0] - 4, x[1] + 1), ids(9, small), ids(4, {5})),
      SAMPLE(floor_divide(x[0], x[1]) * x[0] * x[1], small, positive({5})),
      SAMPLE(remainder(x[0] - 4, x[1] + 1), ids(9, small), ids(4, {5})),
      SAMPLE(remainder(x[0], x[1]), small, positive({5})),
      SAMPLE(prod(x[0], {0, 2}), small),
      SAMPLE(stddev(x[0], -1), small),
      SAMPLE(vector_norm(x[0], -1, {.order = 3}), small),
      SAMPLE(einsum("bij,bkj->ibk", {x[0], x[1]}), {batch, 2, 3}, {batch, 2, 3}),
      SAMPLE(einsum("...ii,i,ij", {x[0], x[1], x[2]}), {batch, 2, 2}, {2}, {2, 3}),
      SAMPLE(adaptive_avg_pool(x[0], {1, 1}), {batch, 2, 2, 3}),
  };
}

Samples formulas() {
  const Shape small{batch, 19};
  return {
      SAMPLE(floor(3 * x[0]) * x[0], small),
      SAMPLE(ceil(3 * x[0]) * x[0], small),
      SAMPLE(round(3 * x[0]) * x[0], small),
      SAMPLE(trunc(3 * x[0]) * x[0], small),
      SAMPLE(lerp(x[0], x[1], x[2]), {batch, 2}, {2}, {batch, 1}),
      SAMPLE(lerp(x[0], x[1], 0.3), {31, 601}, {31, 601}).threaded(),
      SAMPLE(huber_loss(x[0], x[1], {.delta = 0.8}), {batch, 5}, {batch, 5}),
  };
}

Samples sums_of_products() {
  const Shape rows{batch, 4};
  return {
      SAMPLE(vector_norm(x[0], {0, 2}, {.keep_dims = true}), {2, batch, 3}),
      SAMPLE(vector_norm(x[0]), {3, 9001}).threaded(),
      SAMPLE(vector_norm(x[0], 0), {131, 1027}).threaded(),
      SAMPLE(cross_entropy(x[0], x[1], {.label_smoothing = 0.1}), rows, probabilities(rows)),
      SAMPLE(kl_divergence(x[0], x[1], {Reduction::none}), rows, positive(rows)),
      SAMPLE(kl_divergence(x[0], x[1], {.log_targets = true}), rows, rows),
  };
}

Samples channel_norms() {
  const auto running = [](const Tensor& x) {
    return BatchNormCallOptions{{linspace(-1, 1, 2, x.options()), linspace(1, 3, 2, x.options())}};
  };
  return {
      SAMPLE(batch_norm(x[0], x[1], x[2]), {batch, 2, 2}, {2}, {2}),
      SAMPLE(batch_norm(x[0], x[1], x[2], running(x[0])), {batch, 2}, {2}, {2}),
      SAMPLE(batch_norm(x[0], x[1]), {5, 7, 23, 29}, {7}).threaded(),
      SAMPLE(batch_norm(x[0]), {601, 37}).threaded(),
      SAMPLE(group_norm(x[0], 2, x[1], x[2]), {batch, 4, 2}, {4}, {4}),
      SAMPLE(group_norm(x[0], 3, {}, x[1]), {5, 6, 23, 29}, {6}).threaded(),
  };
}

Samples resamplings() {
  const Shape image{batch, 1, 3, 4};
  return {
      SAMPLE(interpolate(x[0], {5, 2}), image),
      SAMPLE(interpolate(x[0], {2, 5}, {.mode = Interpolation::bicubic}), image),
      SAMPLE(upsample(x[0], 2, {.mode = Interpolation::linear}), {3, 5, 19, 23}).threaded(),
      SAMPLE(avg_pool(x[0], {2, 3}, {.stride = 1, .padding = 1}), image),
      SAMPLE(adaptive_avg_pool(x[0], {2, 3}), image),
  };
}

Samples max_pools() {
  return {
      SAMPLE(max_pool(x[0], {2, 3}, {.stride = 2, .padding = 1}), {batch, 1, 3, 4}),
      SAMPLE(max_pool(x[0], {3, 3}, {.stride = 2}), {3, 5, 29, 41}).threaded(),
      SAMPLE(adaptive_max_pool(x[0], {2, 1, 2}), {batch, 1, 3, 2, 3}),
  };
}

Samples depthwise_convolutions() {
  return {
      SAMPLE(conv(x[0], x[1], x[2], {.padding = 1, .groups = 2}), {batch, 2, 3}, {2, 1, 3}, {2}),
      SAMPLE(conv(x[0], x[1], {}, {.stride = {3, 2}, .padding = 2, .dilation = 2, .groups = 5}),
             {3, 5, 29, 41}, {5, 1, 3, 4})
          .threaded(),
      SAMPLE(conv(x[0], x[1], x[2], {.padding = 1, .groups = 5}), {3, 5, 29, 41}, {5, 1, 3, 3}, {5})
          .threaded(),
  };
}

}  // namespace

Samples array_samples() {
  Samples samples = selections();
  for (const auto& [family, kernel] : {std::pair{&formulas, Path::formula},
                                       {&sums_of_products, Path::moments},
                                       {&channel_norms, Path::moments},
                                       {&resamplings, Path::sparse_product},
                                       {&max_pools, Path::window_maxima},
                                       {&depthwise_convolutions, Path::depthwise}}) {
    for (Sample& sample : family()) samples.push_back(std::move(sample).fused({kernel}));
  }
  return samples;
}

}  // namespace reel::test
