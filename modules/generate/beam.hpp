#pragma once

#include <span>

#include "generate/choose.hpp"
#include "generate/tokens.hpp"
#include "reel/nn/beam_search.hpp"

namespace reel::nn::detail {

void check_beam_options(const BeamOptions& options);

/// The search for one sentence.
class Beam {
 public:
  /// `options` must outlive it.
  Beam(const BeamOptions& options, Dim sentence, Dim max_tokens);

  /// The extensions that a step keeps: so many that `beam` of them cannot have ended.
  static Dim extensions_kept(const BeamOptions& options);
  /// So many of a row's likeliest tokens hold all that could be among those.
  static Dim choices_wanted(const BeamOptions& options, Dim vocab);

  /// Empty once the search is over.
  const std::vector<BeamRow>& live() const { return live_; }

  /// Takes each live hypothesis's likeliest choices, best first. `first_row` is the place of the
  /// first of them in the batch.
  void advance(std::span<const Choice> choices, Dim first_row);

  Hypotheses finished() const;

 private:
  struct Extension {
    Dim parent;
    Dim token;
    double log_probability;
  };

  std::vector<Extension> best_extensions(std::span<const Choice> choices) const;
  double penalty(Dim length) const;
  void finish(Hypothesis hypothesis);
  /// How many finished hypotheses are kept.
  Dim wanted() const;
  bool is_decided() const;

  const BeamOptions& options_;
  /// In order.
  Tokens banned_;
  Dim max_tokens_;
  Dim length_ = 0;
  /// Best first.
  std::vector<BeamRow> live_;
  std::vector<double> log_probabilities_{0};
  Hypotheses finished_;
  /// How many have ended among the best `beam` of their step.
  Dim ended_in_beam_ = 0;
};

}  // namespace reel::nn::detail
