#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/key.hpp"
#include "reel/nn/beam_search.hpp"
#include "reel/nn/language_model.hpp"
#include "reel/nn/logits_processors.hpp"
#include "reel/text/batches.hpp"
#include "reel/text/constraint.hpp"
#include "reel/text/tokenizer.hpp"

namespace reel::nn {

/// Applied in this order.
struct SamplingOptions {
  /// Divides the logits. 0 is greedy: always the likeliest token.
  double temperature = 1;
  /// Keep only this many of the likeliest tokens. 0 keeps all.
  Dim top_k = 0;
  /// Keep the fewest likeliest tokens whose probabilities reach this sum.
  double top_p = 1;
  /// Keep the tokens that have at least this share of the likeliest one's probability.
  double min_p = 0;
};

/// One i64 token for each row of logits [..., vocab].
Tensor sample(Key key, const Tensor& logits, const SamplingOptions& options = {}, Where where = {});

struct GenerateOptions {
  /// The most new tokens for each prompt.
  Dim max_tokens = 100;
  SamplingOptions sampling{};
  /// Before sampling, the logit of each token in the prompt or the continuation so far is divided
  /// by this if it is positive, and multiplied by it otherwise.
  double repetition_penalty = 1;
  /// A continuation ends at any of these, which is left out.
  std::vector<Dim> end_tokens{};
  /// The most tokens that the model sees. A text that outgrows it goes on from its newest half,
  /// and its Continuation counts what was dropped. The default is the model's max_length, or no
  /// limit if it has none.
  Dim context_length = 0;
  /// Sees each token that joins a prompt's continuation. Returning false cancels that one.
  std::function<bool(Dim prompt, Dim token)> on_token{};
  /// Read before each step. Another thread or a signal handler sets it to cancel them all.
  const std::atomic<bool>* cancel = nullptr;
  /// The most tokens of a prompt and its continuation together, which has one token at least. It
  /// counts only while `max_tokens` is one less, the most that it allows. So setting that overrides
  /// it, as in transformers.
  Dim max_length = 0;
  /// These run in order, after the constraint and the repetition penalty, and before `sampling`.
  std::vector<LogitsProcessor> processors{};
  /// The continuation can only be a text that this allows. It ends, as by an end token, when that
  /// is complete; with any other Ending it has been cut off.
  std::optional<Constraint> constraint{};
  /// Give each token's log-probability, and so many of the likeliest tokens in its place.
  std::optional<Dim> log_probabilities{};
  /// Guess up to so many tokens at a step from where the last few have stood before in the text,
  /// and check them all in one pass. It makes copying and editing faster, and changes no token.
  Dim speculation = 0;
  /// Beam search in place of `sampling`. The processors then see log-probabilities. Its end_tokens
  /// and max_tokens are those above, and the tokens come all at once at the end.
  std::optional<BeamOptions> beams{};
  /// The first input of a Transformer's decoder. A LanguageModel takes none.
  std::optional<Dim> start_token{};
};

enum class Ending { max_tokens, end_token, stop_string, cancelled };

struct TokenScore {
  Dim token = 0;
  /// The model's own, before any processor or temperature.
  double log_probability = 0;

  friend bool operator==(const TokenScore&, const TokenScore&) = default;
};

struct StepScores {
  TokenScore chosen{};
  /// Best first.
  std::vector<TokenScore> likeliest{};

  friend bool operator==(const StepScores&, const StepScores&) = default;
};

struct Continuation {
  /// Those that spell a stop string are among them.
  std::vector<Dim> tokens{};
  /// Empty unless a tokenizer was given.
  std::string text{};
  Ending ending = Ending::max_tokens;
  /// The first tokens of a prompt that was over the context, or the last of such a source. The
  /// model never saw them.
  Dim dropped_from_prompt = 0;
  /// The oldest tokens that left the context afterwards, each time that the text outgrew it.
  Dim dropped_later = 0;
  /// One for each token, if the options ask for them.
  std::vector<StepScores> log_probabilities{};

  friend bool operator==(const Continuation&, const Continuation&) = default;
};

/// The continuation of each prompt, from an Engine of its own. Prompts may differ in length
/// and do not affect each other. Throws if one is empty. Threads may share the model.
std::vector<Continuation> generate(Key key, const LanguageModel& model, const Sequences& prompts,
                                   const GenerateOptions& options = {}, Where where = {});

struct TextOptions {
  /// The text ends before the first of these that it spells, in any tokens.
  std::vector<std::string> stop_strings{};
  /// Gets a continuation's text in pieces of whole characters. What may become a stop string is
  /// held back until it cannot. Returning false cancels that continuation after this piece.
  std::function<bool(Dim prompt, std::string_view piece)> on_text{};
  /// For the prompts.
  EncodeOptions encode{};
  DecodeOptions decode{.skip_special = true};
  /// If not, the text is decoded by itself, as a chat's reply is.
  bool continues_prompt = true;
};

/// The same, from text to text. A token that the model has and the tokenizer lacks gives no text.
std::vector<Continuation> generate(Key key, const LanguageModel& model, const Tokenizer& tokenizer,
                                   const std::vector<std::string>& prompts,
                                   const GenerateOptions& options = {},
                                   const TextOptions& text_options = {}, Where where = {});

/// An encoder-decoder's output for each source, such as its translation. A source has at most
/// max_length tokens, or 65,536 if the model has no such limit.
std::vector<Continuation> generate(Key key, const Transformer& model, const Sequences& sources,
                                   const GenerateOptions& options, Where where = {});
/// The same, from text to text. A source over max_length is cut, and keeps its special tokens.
std::vector<Continuation> generate(Key key, const Transformer& model, const Tokenizer& tokenizer,
                                   const std::vector<std::string>& sources,
                                   const GenerateOptions& options,
                                   const TextOptions& text_options = {}, Where where = {});

}  // namespace reel::nn
