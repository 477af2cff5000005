#include "generate/choose.hpp"

#include <algorithm>
#include <cmath>

#include "layers/checks.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/losses.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

/// The logits with the given rows in place of their own. The others are not defined.
Tensor with_rows(const Tensor& logits, std::vector<Tensor> rows) {
  if (std::ranges::none_of(rows, &Tensor::defined)) return logits;
  if (rows.size() == 1) return unsqueeze(rows[0], 0);
  for (Dim row = 0; row < std::ssize(rows); ++row) {
    if (!rows[row].defined()) rows[row] = select(logits, 0, row);
  }
  return stack(rows, 0);
}

/// The columns that the host reads for each row. The `k` likeliest logits follow, and their tokens.
enum Column : Dim { drawn_token, drawn_logit, best_surprise, first_ranked };

/// `numbers` are one row's.
void read_scores(std::span<const double> numbers, Dim k, const Chooser& chooser, Choice& choice) {
  const double best = numbers[first_ranked];
  if (!(best < HUGE_VAL)) choice.fault = "a row of the logits holds NaN or infinity";
  const bool is_normalized = !chooser.draw && !chooser.processors.empty();
  const auto log_probability = [&](double logit) {
    return is_normalized || logit == -HUGE_VAL ? logit : logit - best - numbers[best_surprise];
  };
  choice.chosen.log_probability = log_probability(numbers[drawn_logit]);
  for (Dim rank = 0; rank < std::min(*chooser.ranked, k); ++rank) {
    choice.likeliest.push_back({static_cast<Dim>(numbers[first_ranked + k + rank]),
                                log_probability(numbers[first_ranked + rank])});
  }
}

}  // namespace

Tensor run_processors(Tensor logits, std::span<const LogitsProcessor> chain,
                      const TextSoFar& text) {
  for (const LogitsProcessor& process : chain) {
    const Tensor result = process(logits, text);
    require(result.defined() && result.shape() == logits.shape() &&
                result.dtype() == logits.dtype() && result.device() == logits.device(),
            "a logits processor must return {} {}, like what it is given", logits.dtype(),
            logits.shape());
    logits = result;
  }
  return logits;
}

std::vector<Choice> choose(const Tensor& logits, const std::vector<Chooser>& choosers) {
  const std::size_t rows = choosers.size();
  std::vector<Choice> choices(rows);
  std::vector<TokenDraw> draws;
  std::vector<Tensor> to_draw(rows), to_rank(rows);
  bool has_draws = false;
  Dim k = 0;
  for (const Chooser& chooser : choosers) {
    const Dim row = std::ssize(draws);
    draws.push_back(chooser.draw.value_or(TokenDraw{.temperature = 0}));
    has_draws = has_draws || chooser.draw;
    if (chooser.ranked) k = std::max(k, std::clamp<Dim>(*chooser.ranked, 1, logits.size(1)));
    if (chooser.processors.empty()) continue;
    try {
      const Tensor own = select(logits, 0, row);
      (chooser.draw ? to_draw : to_rank)[row] =
          run_processors(chooser.draw ? own : log_softmax(own), chooser.processors, chooser.text);
    } catch (const Error& error) {
      choices[row].fault = error.reason();
    }
  }

  const Tensor ranked = with_rows(logits, to_rank);
  const TopK top = k > 0 ? topk(ranked, k) : TopK();
  const Tensor tokens = unsqueeze(
      has_draws ? draw_tokens(with_rows(logits, to_draw), draws) : select(top.indices, 1, 0), 1);
  std::vector<Tensor> columns{tokens};
  if (k > 0) {
    // This is minus the best token's log-probability, with no log_softmax of the whole row.
    const Tensor surprise =
        cross_entropy(ranked, select(top.indices, 1, 0), {.reduction = Reduction::none});
    columns = {tokens, gather(ranked, 1, maximum(tokens, 0)), unsqueeze(surprise, 1), top.values,
               top.indices};
  }
  for (Tensor& column : columns) column = cast(column, DType::f64);
  const std::vector<double> numbers = concat(columns, 1).to_vector<double>();

  const std::size_t width = numbers.size() / rows;
  for (std::size_t row = 0; row < rows; ++row) {
    Choice& choice = choices[row];
    if (!choice.fault.empty()) continue;
    choice.chosen.token = static_cast<Dim>(numbers[row * width + drawn_token]);
    if (choosers[row].ranked)
      read_scores(std::span(numbers).subspan(row * width), k, choosers[row], choice);
    if (choosers[row].draw && choice.chosen.token < 0) {
      choice.fault = "a row of the logits holds NaN or infinity, or forbids every token";
    }
  }
  return choices;
}

}  // namespace reel::nn::detail
