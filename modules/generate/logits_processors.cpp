#include "reel/nn/logits_processors.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "generate/sampling_options.hpp"
#include "generate/tokens.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::processors {

using namespace nn::detail;

namespace {

constexpr double forbidden = -std::numeric_limits<double>::infinity();

/// x with an amount added for each time that a token is listed.
Tensor with_added(const Tensor& x, std::span<const Dim> tokens, const Tensor& amounts) {
  if (tokens.empty()) return x;
  const Tensor places = to_device(from_values(Tokens(tokens.begin(), tokens.end())), x.device());
  const Tensor own = to_device(cast(amounts, x.dtype()), x.device());
  return scatter_add(x, 0, places, expand(own, places.shape()));
}

Tensor without(const Tensor& logits, std::span<const Dim> tokens) {
  return with_added(logits, tokens, full({1}, forbidden));
}

/// How often each token is listed.
Tensor counts_of(const Tensor& logits, std::span<const Dim> tokens) {
  return with_added(zeros_like(logits), tokens, ones({1}));
}

Tensor only(const Tensor& logits, std::span<const Dim> tokens) {
  return where(counts_of(logits, tokens) > 0, 0, full_like(logits, forbidden));
}

Tensor at_least(const Tensor& logits, const Tensor& least) {
  return where(logits >= least, logits, forbidden);
}

}  // namespace

LogitsProcessor temperature(double temperature, Where where) {
  const Frame frame("temperature", where);
  require(std::isfinite(temperature) && temperature > 0, "it must be finite and positive, not {}",
          temperature);
  return
      [=](const Tensor& logits, const TextSoFar&) { return (logits - max(logits)) / temperature; };
}

LogitsProcessor top_k(Dim count, Where where) {
  const Frame frame("top_k", where);
  require_positive({{"count", count}});
  return [=](const Tensor& logits, const TextSoFar&) {
    return at_least(logits, select(topk(logits, std::min(count, logits.size(0))).values, 0, -1));
  };
}

LogitsProcessor top_p(double sum, Where where) {
  const Frame frame("top_p", where);
  check_sampling({.top_p = sum});
  return [=](const Tensor& logits, const TextSoFar&) {
    const Tensor sorted = topk(logits, logits.size(0)).values;
    const Tensor shares = softmax(cast(sorted, DType::f64));
    return at_least(logits,
                    min(reel::where(cumsum(shares, 0) - shares < sum, sorted, max(sorted))));
  };
}

LogitsProcessor min_p(double share, Where where) {
  const Frame frame("min_p", where);
  check_sampling({.min_p = share});
  return [=](const Tensor& logits, const TextSoFar&) {
    return at_least(logits, max(logits) + std::log(share));
  };
}

LogitsProcessor repetition_penalty(double penalty, Where where) {
  const Frame frame("repetition_penalty", where);
  require(std::isfinite(penalty) && penalty > 0,
          "repetition_penalty must be finite and positive, not {}", penalty);
  return [=](const Tensor& logits, const TextSoFar& text) {
    return reel::where(counts_of(logits, text.tokens) > 0,
                       reel::where(logits > 0, logits / penalty, logits * penalty), logits);
  };
}

LogitsProcessor occurrence_penalty(double presence, double frequency, Where where) {
  const Frame frame("occurrence_penalty", where);
  require(std::isfinite(presence) && std::isfinite(frequency), "the penalties must be finite");
  return [=](const Tensor& logits, const TextSoFar& text) {
    const Tensor counts = counts_of(logits, text.continuation());
    return logits - (minimum(counts, 1) * presence + counts * frequency);
  };
}

LogitsProcessor no_repeated_ngrams(Dim length, Where where) {
  const Frame frame("no_repeated_ngrams", where);
  require_positive({{"length", length}});
  return [=](const Tensor& logits, const TextSoFar& text) {
    const std::span<const Dim> all = text.tokens;
    Tokens repeating;
    for (Dim start = 0; start + length <= std::ssize(all); ++start) {
      if (std::ranges::equal(all.subspan(start, length - 1), all.last(length - 1))) {
        repeating.push_back(all[start + length - 1]);
      }
    }
    return without(logits, repeating);
  };
}

LogitsProcessor bias(const std::vector<std::pair<Dim, double>>& amounts, Where where) {
  const Frame frame("bias", where);
  Tokens tokens;
  std::vector<double> values;
  for (const auto& [token, amount] : amounts) {
    require(amount < -forbidden, "the token {} has the bias {}", token, amount);
    tokens.push_back(token);
    values.push_back(amount);
  }
  return [tokens, sizes = from_values(values, {std::ssize(values)})](
             const Tensor& logits, const TextSoFar&) { return with_added(logits, tokens, sizes); };
}

LogitsProcessor banned(std::vector<std::vector<Dim>> phrases, Where where) {
  const Frame frame("banned", where);
  for (const Tokens& phrase : phrases) require(!phrase.empty(), "a phrase has no tokens");
  return [phrases = std::move(phrases)](const Tensor& logits, const TextSoFar& text) {
    Tokens ending;
    for (const Tokens& phrase : phrases) {
      const std::span<const Dim> start = std::span(phrase).first(phrase.size() - 1);
      if (start.size() <= text.tokens.size() &&
          std::ranges::equal(start, text.tokens.last(start.size()))) {
        ending.push_back(phrase.back());
      }
    }
    return without(logits, ending);
  };
}

LogitsProcessor banned_first(std::vector<Dim> tokens) {
  return [tokens = std::move(tokens)](const Tensor& logits, const TextSoFar& text) {
    return text.continuation().empty() ? without(logits, tokens) : logits;
  };
}

LogitsProcessor forced_start(std::vector<Dim> tokens) {
  return [tokens = std::move(tokens)](const Tensor& logits, const TextSoFar& text) {
    const std::size_t done = text.continuation().size();
    return done < tokens.size() ? only(logits, std::span(tokens).subspan(done, 1)) : logits;
  };
}

LogitsProcessor forced_end(std::vector<Dim> tokens) {
  return [tokens = std::move(tokens)](const Tensor& logits, const TextSoFar& text) {
    return std::ssize(text.continuation()) + 1 == text.max_tokens ? only(logits, tokens) : logits;
  };
}

LogitsProcessor min_tokens(Dim count, Dim length) {
  return [=](const Tensor& logits, const TextSoFar& text) {
    const bool is_short =
        std::ssize(text.continuation()) < count || std::ssize(text.tokens) < length;
    return is_short ? without(logits, text.end_tokens) : logits;
  };
}

}  // namespace reel::nn::processors
