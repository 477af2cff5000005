#include <cmath>
#include <limits>

#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// The largest of the scores plus Gumbel noise has the softmax's distribution. A seed's tokens
/// depend on which noise a token gets: that of its rank after top-k or top-p, and else of its id.
Tensor compose_draw(const Tensor& logits, const TokenDraw& draw) {
  if (draw.temperature == 0) return argmax(logits);
  const Dim vocab = logits.size(0);
  const Dim kept = draw.top_k > 0 ? std::min(draw.top_k, vocab) : vocab;
  const TopK top = kept < vocab || draw.top_p < 1 ? topk(logits, kept)
                                                  : TopK{logits, arange(0, vocab, logits.device())};
  // With the best at 0, no temperature is too small.
  const Tensor scores = cast(top.values - max(top.values), DType::f64) / draw.temperature;
  Tensor allowed = scores >= std::log(draw.min_p);
  if (draw.top_p < 1) {
    const Tensor shares = softmax(scores);
    allowed = allowed & (cumsum(shares, 0) - shares < draw.top_p);
  }
  const Tensor noise = -log(-log(uniform(draw.key, {kept}, scores.options())));
  const double never = -std::numeric_limits<double>::infinity();
  return index_select(top.indices, 0, argmax(where(allowed, scores + noise, never)));
}

}  // namespace

Tensor draw_tokens(const Tensor& logits, const std::vector<TokenDraw>& draws, Where where) {
  const Frame frame("draw_tokens", where);
  require_floating(logits, "the logits");
  require(logits.rank() == 2 && logits.size(0) == std::ssize(draws) && logits.size(1) > 0,
          "the logits {} must be [{}, vocab], with a row for each draw", logits.shape(),
          draws.size());
  for (const TokenDraw& draw : draws) {
    require(std::isfinite(draw.temperature) && draw.temperature >= 0 && draw.top_k >= 0 &&
                draw.top_p > 0 && draw.top_p <= 1 && draw.min_p >= 0 && draw.min_p <= 1,
            "a draw has the temperature {}, top_k {}, top_p {} and min_p {}; one is out of range",
            draw.temperature, draw.top_k, draw.top_p, draw.min_p);
  }
  const ModeGuard unchecked(modes().anomalies, false);
  const Tensor rows = as_rows(detach(logits), logits.shape());
  Tensor tokens = allocate({logits.size(0)}, {DType::i64, logits.device()});
  FusedKernels* kernels = fused(logits);
  if (draws.empty() ||
      (kernels != nullptr && kernels->draw_tokens(view(rows), draws, view(tokens)))) {
    return record_constant(frame, std::move(tokens), {rows});
  }
  std::vector<Tensor> drawn;
  drawn.reserve(draws.size());
  for (const TokenDraw& draw : draws) {
    drawn.push_back(compose_draw(select(rows, 0, std::ssize(drawn)), draw));
  }
  return reel::where(is_finite(max(rows, 1)), stack(drawn, 0), -1);
}

}  // namespace reel
