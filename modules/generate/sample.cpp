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
#include "reel/ops/random.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

Tensor token_at(const Tensor& tokens, const Tensor& rank) {
  return squeeze(gather(tokens, -1, unsqueeze(rank, -1)), -1);
}

/// A draw from the likeliest tokens, up to the first with which their sum reaches `top_p`.
Tensor sample_nucleus(Key key, const Tensor& logits, double top_p, double min_p) {
  // Not an infinity, which anomaly detection would report.
  constexpr double never = std::numeric_limits<double>::lowest();
  const auto draw = [&](const Tensor& scores) {
    return categorical(key,
                       min_p > 0 ? reel::where(scores >= std::log(min_p), scores, never) : scores);
  };
  if (top_p == 1) return draw(logits);
  const Tensor probabilities = softmax(logits);
  const Dim vocab = logits.size(-1);
  // Sorting a whole vocabulary is slow, and a small part of it nearly always reaches the sum.
  TopK top = topk(probabilities, std::min<Dim>(64, vocab));
  while (top.values.size(-1) < vocab && any(sum(top.values, -1) < top_p).item<bool>()) {
    top = topk(probabilities, std::min(4 * top.values.size(-1), vocab));
  }
  const auto& [shares, tokens] = top;
  const Tensor sorted = gather(logits, -1, tokens);
  const Tensor keep = cumsum(shares, -1) - shares < top_p;
  return token_at(tokens, draw(reel::where(keep, sorted, never)));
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

  const auto draw = [&](const Tensor& candidates) {
    // With the best at 0, no temperature is too small.
    const Tensor scaled = cast(candidates - best, DType::f64) / options.temperature;
    return sample_nucleus(key, scaled, options.top_p, options.min_p);
  };
  if (options.top_k == 0 || options.top_k >= logits.size(-1)) return draw(logits);
  const TopK top = topk(logits, options.top_k);
  return token_at(top.indices, draw(top.values));
}

}  // namespace reel::nn
