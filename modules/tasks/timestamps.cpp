#include "tasks/timestamps.hpp"

#include <algorithm>
#include <cmath>

#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

LogitsProcessor timestamp_rules(const SpeechSettings& settings) {
  return [end = settings.end_token, first = settings.no_timestamps + 1,
          latest = settings.latest_start](const Tensor& logits, const TextSoFar& text) {
    const Dim vocab = logits.size(0);
    Tensor allowed = clone(logits);
    const auto forbid = [&](Dim start, Dim stop) {
      if (start < stop) assign(slice(allowed, 0, start, stop), -HUGE_VAL);
    };
    const std::span<const Dim> tokens = text.continuation();
    const auto is_time = [&](Dim token) { return token >= first; };
    forbid(first - 1, first);
    if (tokens.empty()) {
      forbid(0, first);
      if (latest) forbid(first + *latest + 1, vocab);
      return allowed;
    }
    const bool opens =
        is_time(tokens.back()) && (tokens.size() == 1 || is_time(tokens[tokens.size() - 2]));
    const bool closes = is_time(tokens.back()) && !opens;
    if (opens) forbid(first, vocab);
    if (closes) forbid(0, end);
    const auto last = std::find_if(tokens.rbegin(), tokens.rend(), is_time);
    if (last != tokens.rend()) forbid(first, closes ? *last : *last + 1);
    if (!opens &&
        (logsumexp(slice(allowed, 0, first, vocab), {0}) > max(slice(allowed, 0, 0, first)))
            .item<bool>()) {
      forbid(0, first);
    }
    return allowed;
  };
}

WindowPhrases phrases_of(const std::vector<Dim>& tokens, Dim first_timestamp, double length) {
  const auto is_time = [&](Dim token) { return token >= first_timestamp; };
  WindowPhrases found;
  auto start = tokens.begin();
  const auto add_up_to = [&](auto stop, double end) {
    const Dim opening = is_time(*start) ? *start - first_timestamp : 0;
    found.phrases.push_back({static_cast<double>(opening), end, "", {start, stop}});
    start = stop;
  };
  Dim closing = 0;
  for (auto at = start; at != tokens.end(); ++at) {
    const bool is_last = at + 1 == tokens.end();
    if (!is_time(*at) || at == start || (!is_last && !is_time(at[1]))) continue;
    closing = *at - first_timestamp;
    add_up_to(at + 1, static_cast<double>(closing));
  }
  if (start == tokens.end()) return found;
  // What follows the last whole phrase is read again. With no such phrase there is no way on.
  if (closing > 0) {
    found.resume_at = closing;
  } else {
    add_up_to(tokens.end(), length);
  }
  return found;
}

}  // namespace reel::nn::detail
