#include <cmath>
#include <limits>
#include <vector>

#include "core/philox.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/draw_tokens.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math.hpp"

// Sampling by the Gumbel-max trick, which takes logarithms only for the few tokens that could win.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

/// The largest logit, or NaN if there is one.
float largest_logit(const float* logits, Dim vocab) {
  Floats largest = splat<float>(never);
  auto has_nan = hn::IsNaN(largest);
  for_each_vector<float>(0, vocab, [&](auto at) {
    const Floats values = at.or_else(at.load(logits), largest);
    has_nan = hn::Or(has_nan, hn::IsNaN(values));
    largest = hn::Max(largest, values);
  });
  return hn::AllFalse(Tag<float>{}, has_nan) ? hn::GetLane(hn::MaxOfLanes(Tag<float>{}, largest))
                                             : std::numeric_limits<float>::quiet_NaN();
}

/// Calls take(token) for each logit of at least `least`, in order, until it returns false.
HWY_INLINE void for_each_above(const float* logits, Dim vocab, float least, const auto& take) {
  for (Dim begin = 0; begin < vocab; begin += lanes<float>) {
    const Dim end = std::min(begin + lanes<float>, vocab);
    if (end - begin == lanes<float> &&
        hn::AllTrue(Tag<float>{}, load(logits + begin) < splat<float>(least))) {
      continue;
    }
    for (Dim token = begin; token < end; ++token) {
      if (logits[token] >= least && !take(token)) return;
    }
  }
}

class RowDraw {
 public:
  RowDraw(const float* logits, Dim vocab, const TokenDraw& rules)
      : logits_(logits),
        vocab_(vocab),
        rules_(rules),
        best_(largest_logit(logits, vocab)),
        least_score_(std::log(rules.min_p)),
        coldness_(static_cast<float>(std::min(1 / rules.temperature, 1e38))) {}

  Dim draw() && {
    if (!std::isfinite(best_)) return -1;
    for_each_above(logits_, vocab_, best_, [&](Dim token) { return winner_ = token, false; });
    // With no vectors, the largest of all minus infinity is a finite number that no token has.
    if (winner_ < 0 || rules_.temperature == 0) return winner_;
    if (rules_.top_k > 0 && rules_.top_k < vocab_) {
      draw_from_top_k();
    } else if (rules_.top_p < 1) {
      draw_from_nucleus();
    } else {
      draw_from_all();
    }
    return winner_;
  }

 private:
  struct Candidate {
    float logit;
    std::uint32_t token;

    bool operator<(const Candidate& other) const {
      return logit > other.logit || (logit == other.logit && token < other.token);
    }
  };

  double score_of(float logit) const {
    return static_cast<double>(logit - best_) / rules_.temperature;
  }

  /// `words` are the token's two of the key's stream.
  void offer(Dim token, double score, const std::uint32_t* words) {
    const double uniform = static_cast<double>(join_words(words[0], words[1]) >> 11) * 0x1p-53;
    const double total = score - std::log(-std::log(uniform));
    if (score < least_score_ || !(total > leading_)) return;
    leading_ = total;
    winner_ = token;
  }

  /// `total` is the sum of exp(score) that top-p is a share of.
  void draw_from_ranked(const std::vector<Candidate>& ranked, double total) {
    std::vector<std::uint32_t> words(2 * ranked.size());
    host::random_words(rules_.key, 0, std::ssize(words), words.data());
    double before = 0;
    for (std::size_t rank = 0; rank < ranked.size(); ++rank) {
      if (rules_.top_p < 1 && before >= rules_.top_p * total) return;
      const double score = score_of(ranked[rank].logit);
      offer(ranked[rank].token, score, &words[2 * rank]);
      before += std::exp(score);
    }
  }

  void draw_from_top_k() {
    const Scratch<Dim> places(vocab_);
    std::vector<Candidate> ranked(top_k_candidates(logits_, vocab_, rules_.top_k, places.data()));
    for (std::size_t i = 0; i < ranked.size(); ++i) {
      ranked[i] = {logits_[places.data()[i]], static_cast<std::uint32_t>(places.data()[i])};
    }
    std::nth_element(ranked.begin(), ranked.begin() + rules_.top_k - 1, ranked.end());
    ranked.resize(rules_.top_k);
    std::sort(ranked.begin(), ranked.end());
    double total = 0;
    for (const Candidate& candidate : ranked) total += std::exp(score_of(candidate.logit));
    draw_from_ranked(ranked, total);
  }

  /// Sorting a whole vocabulary is slow, so this first finds how far down the nucleus reaches.
  void draw_from_nucleus() {
    const Scratch<float> weights(vocab_);
    const double total = sum_over<float>(vocab_, [&](auto at) {
      const Floats weight =
          exp_of_negative((at.load(logits_) - splat<float>(best_)) * splat<float>(coldness_));
      at.store(weight, weights.data());
      return weight;
    });
    const auto mass_from = [&](float least) {
      return sum_over<float>(vocab_, [&](auto at) {
        const Floats weight = at.load(weights.data());
        return hn::IfThenZeroElse(weight < splat<float>(least), weight);
      });
    };
    float least = 1.0F / 256;
    while (least > 1e-30F && mass_from(least) < rules_.top_p * total) least /= 6;
    std::vector<Candidate> ranked;
    for_each_above(weights.data(), vocab_, least, [&](Dim token) {
      ranked.push_back({logits_[token], static_cast<std::uint32_t>(token)});
      return true;
    });
    std::sort(ranked.begin(), ranked.end());
    draw_from_ranked(ranked, total);
  }

  /// A token leads only if -log(u) < exp(score - leading), and -log(u) is at least 1 - u.
  void draw_from_all() {
    constexpr Dim at_once = 1024;
    std::array<std::uint32_t, 2 * at_once> words;
    host::random_words(rules_.key, 2 * winner_, 2, words.data());
    offer(winner_, 0, words.data());
    for (Dim first = 0; first < vocab_; first += at_once) {
      const Dim count = std::min(at_once, vocab_ - first);
      host::random_words(rules_.key, 2 * first, 2 * count, words.data());
      for (Dim i = 0; i < count; i += lanes<float>) {
        const Dim end = std::min(i + lanes<float>, count);
        if (end - i == lanes<float> && !may_lead(logits_ + first + i, &words[2 * i])) continue;
        for (Dim j = i; j < end; ++j) offer(first + j, score_of(logits_[first + j]), &words[2 * j]);
      }
    }
  }

  HWY_INLINE bool may_lead(const float* logits, const std::uint32_t* words) const {
    Vec<std::uint32_t> low, high;
    hn::LoadInterleaved2(Tag<std::uint32_t>{}, words, low, high);
    const auto rest = hn::BitCast(Tag<std::int32_t>{}, hn::ShiftRight<1>(hn::Not(high)));
    // The margin is far more than f32 loses here.
    const Floats gap = hn::MulSub(load(logits) - splat<float>(best_), splat<float>(coldness_),
                                  splat<float>(leading_ - 0.01));
    const Floats bound = exp_of_negative(hn::Min(gap, splat<float>(0))) * splat<float>(0x1p31);
    return !hn::AllTrue(Tag<float>{}, hn::ConvertTo(Tag<float>{}, rest) > bound);
  }

  const float* logits_;
  Dim vocab_;
  const TokenDraw& rules_;
  float best_;
  double least_score_;
  float coldness_;
  Dim winner_ = -1;
  double leading_ = never;
};

void draw_tokens(const View& logits, std::span<const TokenDraw> draws, const View& out) {
  parallel_each(logits.shape[0], rows_per_task(logits.shape[1]), [&](Dim row) {
    const float* own = logits.as<float>() + row * logits.strides[0];
    out.as<Dim>()[row] = RowDraw(own, logits.shape[1], draws[row]).draw();
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(draw_tokens);

void draw_tokens(const View& logits, std::span<const TokenDraw> draws, const View& out) {
  HWY_DYNAMIC_DISPATCH(draw_tokens)(logits, draws, out);
}

}  // namespace reel::detail::host
#endif
