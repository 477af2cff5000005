#include "generate/beam.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "layers/checks.hpp"

namespace reel::nn::detail {

void check_beam_options(const BeamOptions& o) {
  require_positive({{"beam", o.beam}, {"results", o.results}, {"batch_size", o.batch_size}});
  require_not_negative({{"min_tokens", o.min_tokens}});
  require(std::isfinite(o.alpha), "alpha must be finite, not {}", o.alpha);
}

Beam::Beam(const BeamOptions& options, Dim sentence, Dim max_tokens)
    : options_(options), banned_(options.banned_tokens), max_tokens_(max_tokens) {
  std::ranges::sort(banned_);
  if (max_tokens > 0) {
    live_.push_back({.sentence = sentence});
  } else {
    finished_.emplace_back();
  }
}

Dim Beam::extensions_kept(const BeamOptions& options) {
  return product(options.beam, 1 + std::max<Dim>(std::ssize(options.end_tokens), 1));
}

Dim Beam::choices_wanted(const BeamOptions& options, Dim vocab) {
  // Taking a few too many is cheaper than a pass over the logits to strike tokens out.
  const Dim spare = std::ssize(options.banned_tokens) + std::ssize(options.end_tokens);
  return std::min(std::min(extensions_kept(options), vocab) + spare, vocab);
}

std::vector<Beam::Extension> Beam::best_extensions(std::span<const Choice> choices) const {
  std::vector<Extension> extensions;
  for (Dim parent = 0; parent < std::ssize(choices); ++parent) {
    for (const auto [token, log_probability] : choices[parent].likeliest) {
      if (!std::isfinite(log_probability) || std::ranges::binary_search(banned_, token)) continue;
      if (length_ < options_.min_tokens && contains(options_.end_tokens, token)) continue;
      extensions.push_back({parent, token, log_probabilities_[parent] + log_probability});
    }
  }
  std::stable_sort(extensions.begin(), extensions.end(), [](const auto& a, const auto& b) {
    return a.log_probability > b.log_probability;
  });
  extensions.resize(std::min(std::ssize(extensions), extensions_kept(options_)));
  return extensions;
}

void Beam::advance(std::span<const Choice> choices, Dim first_row) {
  const std::vector<Extension> extensions = best_extensions(choices);
  const std::vector<BeamRow> parents = std::exchange(live_, {});
  log_probabilities_.clear();
  ++length_;
  for (Dim rank = 0; rank < std::ssize(extensions); ++rank) {
    const auto [parent, token, log_probability] = extensions[rank];
    const bool ends = contains(options_.end_tokens, token);
    if (!ends && std::ssize(live_) == options_.beam) continue;
    if (options_.as_transformers && rank >= options_.beam && (ends || length_ == max_tokens_))
      continue;
    Tokens tokens = parents[parent].tokens;
    if (!ends) tokens.push_back(token);
    if (ends && rank < options_.beam) ++ended_in_beam_;
    if (ends || length_ == max_tokens_) {
      finish({std::move(tokens), log_probability, log_probability / penalty(length_), ends});
    } else {
      live_.push_back({parents[parent].sentence, first_row + parent, std::move(tokens)});
      log_probabilities_.push_back(log_probability);
    }
  }
  if (!live_.empty() && is_decided()) live_.clear();
}

double Beam::penalty(Dim length) const {
  const auto t = static_cast<double>(length);
  return std::pow(options_.length_penalty == LengthPenalty::gnmt ? (5 + t) / 6 : t, options_.alpha);
}

void Beam::finish(Hypothesis hypothesis) {
  const auto worse = std::find_if(finished_.begin(), finished_.end(), [&](const Hypothesis& other) {
    return other.score < hypothesis.score;
  });
  finished_.insert(worse, std::move(hypothesis));
  if (std::ssize(finished_) > wanted()) finished_.pop_back();
}

Dim Beam::wanted() const {
  return options_.as_transformers ? std::max(options_.results, options_.beam) : options_.results;
}

Hypotheses Beam::finished() const {
  return {finished_.begin(), finished_.begin() + std::min(std::ssize(finished_), options_.results)};
}

bool Beam::is_decided() const {
  if (std::ssize(finished_) < wanted()) return false;
  if (options_.early_stopping && ended_in_beam_ >= options_.beam) return true;
  // A log-probability only falls. With a negative alpha, the largest penalty is the next one.
  const double largest_penalty = options_.as_transformers
                                     ? penalty(length_)
                                     : std::max(penalty(length_ + 1), penalty(max_tokens_));
  return finished_.back().score >= log_probabilities_.front() / largest_penalty;
}

}  // namespace reel::nn::detail
