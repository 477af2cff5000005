#include <algorithm>
#include <limits>

#include "generate/sampling_options.hpp"
#include "reel/modes.hpp"
#include "reel/nn/generate.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"
#include "reel/random.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// Of logits in falling order, keeps each one whose betters have not yet reached `top_p`.
Tensor nucleus(const Tensor& sorted, double top_p) {
  const Tensor probabilities = softmax(sorted);
  const Tensor keep = cumsum(probabilities, -1) - probabilities < top_p;
  // Not an infinity, which anomaly detection would report.
  return masked_fill(sorted, keep, std::numeric_limits<double>::lowest());
}

}  // namespace

Tensor sample(Key key, const Tensor& logits, const SamplingOptions& options, Where where) {
  const Frame frame("sample", where);
  check_sampling(options);
  require(is_floating(logits.dtype()) && logits.rank() > 0 && logits.size(-1) > 0,
          "logits must be floating [..., vocab], not {} {}", logits.dtype(), logits.shape());
  const NoGrad no_grad;
  const Tensor best = max(logits, -1, {.keep_dims = true});
  require(all(is_finite(best)).item<bool>(),
          "a row of the logits holds NaN or infinity, or forbids every token");
  if (options.temperature == 0) return argmax(logits);

  // With the best at 0, no temperature is too small.
  const Tensor scaled = cast(logits - best, DType::f64) / options.temperature;
  const Dim vocab = logits.size(-1);
  const Dim k = options.top_k > 0 ? std::min(options.top_k, vocab) : vocab;
  if (k == vocab && options.top_p == 1) return categorical(key, scaled);

  const auto [sorted, tokens] = topk(scaled, k);
  const Tensor rank = categorical(key, options.top_p < 1 ? nucleus(sorted, options.top_p) : sorted);
  return squeeze(gather(tokens, -1, unsqueeze(rank, -1)), -1);
}

}  // namespace reel::nn
