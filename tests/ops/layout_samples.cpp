#include "ops/sample.hpp"

namespace reel::test {
namespace {

/// Uses the first and the last part, and leaves out the one between.
Tensor outer_parts(const Tensors& parts) { return concat({parts.back(), 2 * parts.front()}, 1); }

}  // namespace

Samples layout_samples() {
  return {
      SAMPLE(reshape(x[0], {-1, 2}), {batch, 3, 4}),
      SAMPLE(reshape(x[0], {}), {1, 1}),
      SAMPLE(flatten(x[0], 1, 2), {batch, 2, 3, 2}),
      SAMPLE(flatten(x[0]), scalar()),
      SAMPLE(squeeze(x[0], 1), {batch, 1, 4}),
      SAMPLE(unsqueeze(x[0], -1), {batch, 4}),
      SAMPLE(permute(x[0], {2, 0, 1}), {2, batch, 4}),
      SAMPLE(transpose(x[0], 0, -1), {batch, 2, 4}),
      SAMPLE(flip(x[0], {0, -1}), {batch, 2, 4}),
      SAMPLE(expand(x[0], {2, -1, 4}), {batch, 1}),
      SAMPLE(expand(x[0], {0, 3}), {1, 3}),
      SAMPLE(slice(x[0], 1, 1, -1, 3), {batch, 9}),
      SAMPLE(slice(x[0], 0, 5, 2), {7, 2}),
      SAMPLE(select(x[0], -1, -2), {batch, 4}),
      SAMPLE(outer_parts(split(x[0], 1, {2, 0, 1, 3})), {batch, 6}),

      SAMPLE(concat(x, -1), {batch, 1}, {batch, 0}, {batch, 3}),
      SAMPLE(concat({x[0], x[1], x[0]}, 0), {2, 3}, {batch, 3}),
      SAMPLE(concat(x, 1), {211, 331}, {211, 17}).threaded(),
      SAMPLE(stack(x, 1), {batch, 2}, {batch, 2}),
      SAMPLE(pad(x[0], {{1, 0}, {2, 3}}, -1.5), {batch, 2, 3}),
      SAMPLE(pad(x[0], {{-1, 2}, {1, -2}}), {batch, 3, 4}),

      SAMPLE(gather(x[0], 1, x[1]), {batch, 4}, ids(4, {batch, 6})),
      SAMPLE(gather(x[0], 0, x[1]), {4, 5}, ids(4, {batch, 2})),
      SAMPLE(gather(x[0], 0, x[1]), {97, 331}, ids(97, {211, 331})).threaded(),
      SAMPLE(scatter_add(x[0], 0, x[1], x[2]), {2, 4}, ids(2, {batch, 4}), {batch, 4}),
      SAMPLE(scatter_add(x[0], 1, x[1], x[2]), {211, 37}, ids(37, {211, 331}), {211, 331}),
      SAMPLE(index_select(x[0], 1, x[1]), {2, 4, 3}, ids(4, {batch, 2})),
      SAMPLE(embedding(x[0], x[1]), ids(5, {batch, 4}), {5, 3}),
      SAMPLE(embedding(x[0], x[1]), ids(67, {7, 131}), {67, 97}).threaded(),
      SAMPLE(one_hot(x[0], 4, DType::i64), ids(4, {batch, 2})),
  };
}

}  // namespace reel::test
