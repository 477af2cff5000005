#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/key.hpp"
#include "reel/nn/language_model.hpp"
#include "reel/text/batches.hpp"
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
};

enum class Ending { max_tokens, end_token, stop_string, cancelled };

struct Continuation {
  /// Those that spell a stop string are among them.
  std::vector<Dim> tokens{};
  /// Empty unless a tokenizer was given.
  std::string text{};
  Ending ending = Ending::max_tokens;
  /// The first tokens of a prompt that was over the context. The model never saw them.
  Dim dropped_from_prompt = 0;
  /// The oldest tokens that left the context afterwards, each time that the text outgrew it.
  Dim dropped_later = 0;

  friend bool operator==(const Continuation&, const Continuation&) = default;
};

/// The continuation of each prompt, sampled with a key/value cache. Prompts may differ in length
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
};

/// The same, from text to text. A token that the model has and the tokenizer lacks gives no text.
std::vector<Continuation> generate(Key key, const LanguageModel& model, const Tokenizer& tokenizer,
                                   const std::vector<std::string>& prompts,
                                   const GenerateOptions& options = {},
                                   const TextOptions& text_options = {}, Where where = {});

}  // namespace reel::nn
