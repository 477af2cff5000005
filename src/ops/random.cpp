#include "reel/ops/random.hpp"

#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"

namespace reel {

using namespace detail;

namespace {

Tensor draw(Key key, const Distribution& distribution, const Shape& shape,
            const TensorOptions& options) {
  Tensor y = allocate(shape, options);
  backend(y).random(key, distribution, view(y));
  return y;
}

Tensor draw_real(Key key, Distribution::Kind kind, const Shape& shape,
                 const TensorOptions& options) {
  require(is_floating(options.dtype), "the dtype must be floating, not {}", options.dtype);
  return draw(key, {kind}, shape, options);
}

}  // namespace

Tensor uniform(Key key, const Shape& shape, const TensorOptions& options, Where where) {
  const Frame frame("uniform", where);
  return draw_real(key, Distribution::uniform, shape, options);
}

Tensor normal(Key key, const Shape& shape, const TensorOptions& options, Where where) {
  const Frame frame("normal", where);
  return draw_real(key, Distribution::normal, shape, options);
}

Tensor randint(Key key, const Shape& shape, Dim low, Dim high, Device device, Where where) {
  const Frame frame("randint", where);
  require(low < high, "the range [{}, {}) is empty", low, high);
  return draw(key, {.kind = Distribution::integer, .low = low, .high = high}, shape,
              {DType::i64, device});
}

Tensor bernoulli(Key key, const Shape& shape, double p, Device device, Where where) {
  const Frame frame("bernoulli", where);
  require_probability("p", p);
  return draw(key, {.kind = Distribution::bernoulli, .p = p}, shape, {DType::boolean, device});
}

Tensor permutation(Key key, Dim count, Device device, Where where) {
  const Frame frame("permutation", where);
  return argsort(uniform(key, {count}, {DType::f64, device}), 0, {.descending = true});
}

Tensor categorical(Key key, const Tensor& logits, Where where) {
  const Frame frame("categorical", where);
  require_floating(logits, "the logits");
  require_rank(logits, 1, "the logits");
  const ModeGuard unchecked(modes().anomalies, false);
  const Tensor scores = cast(detach(logits), DType::f64);
  const Tensor largest = max(scores, -1, {.keep_dims = true});
  require(all(is_finite(largest)).item<bool>(),
          "each row of logits needs a finite largest value, but one holds a NaN or an infinity, "
          "or is all -inf");
  // The largest of the logits plus Gumbel noise has the softmax's distribution.
  const Tensor noise = -log(-log(uniform(key, scores.shape(), scores.options())));
  return argmax(scores - largest + noise);
}

Tensor dropout(Key key, const Tensor& x, double p, Where where) {
  const Frame frame("dropout", where);
  require_probability("p", p);
  require_floating(x);
  if (p == 0) return x;
  if (FusedKernels* kernels = fused(x)) {
    if (Tensor y = allocate_like(x);
        kernels->dropout(view(untracked_contiguous(x)), p, key, view(y))) {
      // Backward draws the mask again, so nothing is saved.
      return record(frame, std::move(y), {.inputs = {x}},
                    [p, key](Backward& b) { b.set(0, dropout(key, b.grad(), p)); });
    }
  }
  return reel::where(bernoulli(key, x.shape(), 1 - p, x.device()), x * dropout_gain(p), 0);
}

}  // namespace reel
