#include "ops/sample.hpp"

namespace reel::test {

Samples reduction_samples() {
  const Shape small{batch, 2, 5};
  const Shape large{7, 101, 131};
  return {
      SAMPLE(sum(x[0]), small),
      SAMPLE(sum(x[0]), scalar()),
      SAMPLE(sum(x[0], {0, -1}, {.keep_dims = true}), small),
      SAMPLE(sum(x[0], 1), {2, 0, 3}),
      SAMPLE(sum(x[0], 1), mask(small)),
      SAMPLE(sum(x[0]), large).threaded(),
      SAMPLE(sum(x[0], -1), large).threaded(),
      SAMPLE(sum(x[0], {0, 1}), large).threaded(),
      SAMPLE(sum(x[0], 1), {2, 20011, 3}).threaded(),
      SAMPLE(mean(x[0], 1), small),
      SAMPLE(mean(x[0], {0, 2}), large).threaded(),
      SAMPLE(max(x[0], -1), small),
      SAMPLE(max(x[0]), large).threaded(),
      SAMPLE(max(x[0], 1), ids(9, small)),
      SAMPLE(min(x[0], {1, 2}, {.keep_dims = true}), small),
      SAMPLE(min(x[0], 1), large).threaded(),
      SAMPLE(logsumexp(x[0], 1), small),
      SAMPLE(logsumexp(x[0], -1, {.keep_dims = true}), large).threaded(),
      SAMPLE(var(x[0], -1), small),
      SAMPLE(var(x[0], {0, 1}, {.keep_dims = true, .correction = 0}), large).threaded(),
      SAMPLE(any(x[0], 1), mask(small)),
      SAMPLE(all(x[0], {0, 1}), mask(small)),
      SAMPLE(cumsum(x[0], 0), small),
      SAMPLE(cumsum(x[0], -1), large).threaded(),
      SAMPLE(cumsum(x[0], 1), ids(9, small)),

      SAMPLE(argmax(x[0], 1), small),
      SAMPLE(argmax(x[0]), large).threaded(),
      SAMPLE(topk(x[0], 3).values, small),
      SAMPLE(topk(x[0], 101, 1).indices, large).threaded(),

      SAMPLE(softmax(x[0]), small),
      SAMPLE(softmax(x[0], 0), {4, batch}),
      SAMPLE(softmax(x[0]), large).threaded(),
      SAMPLE(log_softmax(x[0], 1), small),
      SAMPLE(log_softmax(x[0]), large).threaded(),

      SAMPLE(mse_loss(x[0], x[1]), small, small),
      SAMPLE(l1_loss(x[0], x[1], {Reduction::sum}), small, small),
      SAMPLE(binary_cross_entropy(x[0], x[1], {Reduction::none}), small, probabilities(small)),

      SAMPLE(normalize(x[0]), small),
      SAMPLE(normalize(x[0], 0), small),
      SAMPLE(cosine_similarity(x[0], x[1]), small, small),
      SAMPLE(cosine_loss(x[0], x[1], x[2]), {batch, 5}, {batch, 5}, {batch}),
      SAMPLE(contrastive_loss(x[0], x[1], {.scale = 3}), {17, 3}, {18, 3}).product(),
      SAMPLE(contrastive_loss(x[0], x[1], {Reduction::none, 3, x[2]}), {17, 3}, {18, 3},
             mask({17, 18}))
          .product(),
  };
}

}  // namespace reel::test
