#include "generate/beam.hpp"

#include <cmath>
#include <utility>

#include "layers/checks.hpp"

namespace reel::nn::detail {

Beam::Beam(const BeamOptions& options, Dim sentence, Dim max_tokens)
    : options_(options), max_tokens_(max_tokens) {
  if (max_tokens > 0) {
    live_.push_back({.sentence = sentence});
  } else {
    finished_.emplace_back();
  }
}

Dim Beam::extensions_kept(const BeamOptions& options) {
  return product(options.beam, 1 + std::max<Dim>(std::ssize(options.end_tokens), 1));
}

std::vector<Beam::Extension> Beam::best_extensions(
    std::span<const std::vector<Choice>> choices) const {
  std::vector<Extension> extensions;
  for (Dim parent = 0; parent < std::ssize(choices); ++parent) {
    for (const auto [token, log_probability] : choices[parent]) {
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

void Beam::advance(std::span<const std::vector<Choice>> choices, Dim first_row) {
  const std::vector<Extension> extensions = best_extensions(choices);
  const std::vector<BeamRow> parents = std::exchange(live_, {});
  log_probabilities_.clear();
  ++length_;
  for (Dim rank = 0; rank < std::ssize(extensions); ++rank) {
    const auto [parent, token, log_probability] = extensions[rank];
    const bool ends = contains(options_.end_tokens, token);
    if (!ends && std::ssize(live_) == options_.beam) continue;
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
  if (std::ssize(finished_) > options_.results) finished_.pop_back();
}

bool Beam::is_decided() const {
  if (std::ssize(finished_) < options_.results) return false;
  if (options_.early_stopping && ended_in_beam_ >= options_.beam) return true;
  // A log-probability only falls. With a negative alpha, the largest penalty is the next one.
  const double largest_penalty = std::max(penalty(length_ + 1), penalty(max_tokens_));
  return finished_.back().score >= log_probabilities_.front() / largest_penalty;
}

}  // namespace reel::nn::detail
