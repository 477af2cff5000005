#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "reel/nn/language_model.hpp"
#include "reel/nn/transformer.hpp"
#include "reel/text/batches.hpp"

namespace reel::nn {

/// What divides the log-probability of t tokens, the end token among them.
enum class LengthPenalty {
  gnmt,   ///< ((5 + t) / 6)^alpha
  power,  ///< t^alpha
};

struct BeamOptions {
  /// The hypotheses that stay live after each step.
  Dim beam = 4;
  /// The most hypotheses to return for each sentence.
  Dim results = 1;
  LengthPenalty length_penalty = LengthPenalty::gnmt;
  double alpha = 0.6;

  /// The decoder's first input. A Transformer needs it, and nothing else takes it.
  std::optional<Dim> start_token{};
  /// A hypothesis ends at any of these.
  std::vector<Dim> end_tokens{};
  /// Never chosen. The other tokens keep their probabilities.
  std::vector<Dim> banned_tokens{};

  /// The end tokens are banned until a hypothesis has this many tokens.
  Dim min_tokens = 0;
  /// The most tokens, the end token among them: one number for all sentences, or one for each.
  /// The default is 50, plus the source's length for a Transformer. A model's max_length may
  /// lower it.
  std::vector<Dim> max_tokens{};
  /// A search stops once no live hypothesis can win. With this it also stops once `beam` have
  /// ended, each among the best `beam` of its step, which is sooner and may miss the best.
  bool early_stopping = false;

  /// The sentences that are searched at once. It changes speed, memory and rounding only.
  Dim batch_size = 32;
  /// Search as transformers does: only an ending among the best `beam` of its step counts, and the
  /// search stops once `beam` have ended that beat the best live hypothesis at its present length.
  bool as_transformers = false;
};

struct Hypothesis {
  /// Without the start token, the prompt and the end token.
  std::vector<Dim> tokens{};
  double log_probability = 0;
  /// The log-probability over the length penalty.
  double score = 0;
  /// False if it was cut off at `max_tokens`.
  bool ended = false;
};

/// One sentence's hypotheses, best first. There are fewer than `results` if fewer were found.
using Hypotheses = std::vector<Hypothesis>;

/// The translations of each source, which the encoder reads as it is given.
std::vector<Hypotheses> beam_search(const Transformer& model, const Sequences& sources,
                                    const BeamOptions& options, Where where = {});

/// The continuations of each prompt. Throws if one is empty or longer than max_length.
std::vector<Hypotheses> beam_search(const LanguageModel& model, const Sequences& prompts,
                                    const BeamOptions& options = {}, Where where = {});

/// A live hypothesis, as a step function sees it.
struct BeamRow {
  Dim sentence = 0;
  /// The row of the previous call that this one extends. Each batch starts with a call that has
  /// one row for each sentence, with no tokens and a parent of -1.
  Dim parent = -1;
  std::vector<Dim> tokens{};
};

/// The next token's logits or log-probabilities [rows, vocab]. Minus infinity rules a token out.
using BeamStep = std::function<Tensor(const std::vector<BeamRow>& rows)>;

/// The search over a model of your own, for the sentences 0 to `sentences` - 1.
std::vector<Hypotheses> beam_search(const BeamStep& step, Dim sentences,
                                    const BeamOptions& options = {}, Where where = {});

}  // namespace reel::nn
