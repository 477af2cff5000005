#include "reel/nn/generate.hpp"

#include <algorithm>

#include "generate/continue_prompts.hpp"
#include "generate/sampling_options.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// A prompt that is still being continued.
struct Text {
  Text(Dim place, const Tokens& prompt, Dim vocab) : index(place), has_occurred(vocab) {
    for (const Dim token : prompt) add(token);
  }

  void add(Dim token) {
    tokens.push_back(token);
    has_occurred[token] = true;
  }

  /// Its place among the prompts.
  Dim index;
  /// What the model is to see: the newest tokens, of which the cache holds the first `cached`.
  Tokens tokens;
  Dim cached = 0;
  std::vector<bool> has_occurred;
};

/// Returns the context's length, or 0 if it has no limit.
Dim check_options(const GenerateOptions& o, const LanguageModelOptions& model) {
  const Dim context_length = size_or("context_length", o.context_length, model.max_length);
  require(model.max_length == 0 || context_length <= model.max_length,
          "context_length {} is more than the model's max_length {}", context_length,
          model.max_length);
  require_not_negative({{"max_tokens", o.max_tokens}});
  require(std::isfinite(o.repetition_penalty) && o.repetition_penalty > 0,
          "repetition_penalty must be finite and positive, not {}", o.repetition_penalty);
  check_sampling(o.sampling);
  check_tokens("end_tokens", o.end_tokens, model.vocab);
  return context_length;
}

/// Cuts each text that has outgrown the context to its newest half, and counts the loss in its
/// continuation. Returns whether any was cut.
bool crop(std::vector<Text>& texts, Dim context_length, std::vector<Continuation>& continuations) {
  bool cropped = false;
  for (Text& text : texts) {
    if (context_length == 0 || std::ssize(text.tokens) <= context_length) continue;
    const Dim dropped = std::ssize(text.tokens) - (context_length + 1) / 2;
    text.tokens.erase(text.tokens.begin(), text.tokens.begin() + dropped);
    Continuation& result = continuations[text.index];
    (result.tokens.empty() ? result.dropped_from_prompt : result.dropped_later) += dropped;
    cropped = true;
  }
  return cropped;
}

/// Whether a text has just outgrown LongRoPE's short factors, with which its cache was made.
bool switches_rope(const std::vector<Text>& texts, const RotaryScaling& scaling) {
  const auto crosses = [&](const Text& text) {
    return text.cached == scaling.original_length && std::ssize(text.tokens) > text.cached;
  };
  return scaling.rule == RotaryRule::long_rope && std::any_of(texts.begin(), texts.end(), crosses);
}

/// Feeds the tokens that the cache lacks, and returns logits [texts, vocab].
Tensor catch_up(const LanguageModel& model, std::vector<Text>& texts, Cache& cache) {
  std::vector<TextPart> parts;
  parts.reserve(texts.size());
  for (Text& text : texts) {
    parts.push_back({std::span(text.tokens).subspan(text.cached), text.cached});
    text.cached = std::ssize(text.tokens);
  }
  return next_logits(model, parts, cache);
}

Tensor penalize_repeats(const Tensor& logits, const Text& text, double penalty) {
  if (penalty == 1) return logits;
  return where(to_device(from_values(text.has_occurred), logits.device()),
               where(logits > 0, logits / penalty, logits * penalty), logits);
}

/// Adds a drawn token to a continuation. Returns why that ends it, if it does.
std::optional<Ending> accept(Dim token, Dim prompt, Dim prompt_length, Continuation& continuation,
                             const GenerateOptions& options, const Listener& listener) {
  if (contains(options.end_tokens, token)) return Ending::end_token;
  continuation.tokens.push_back(token);
  const bool goes_on = !options.on_token || options.on_token(prompt, token);
  if (listener.on_token) {
    if (const std::optional<Ending> ending = listener.on_token(prompt, token)) return ending;
  }
  if (!goes_on) return Ending::cancelled;
  const bool counts_prompt = options.max_length > 0 && options.max_tokens == options.max_length - 1;
  const Dim most = counts_prompt ? options.max_length - prompt_length : options.max_tokens;
  if (std::ssize(continuation.tokens) >= most) return Ending::max_tokens;
  return std::nullopt;
}

}  // namespace

std::vector<Continuation> detail::continue_prompts(Key key, const LanguageModel& model,
                                                   const std::vector<Tokens>& prompts,
                                                   const GenerateOptions& options,
                                                   const Listener& listener) {
  const Dim context_length = check_options(options, model.options());
  check_prompts(prompts, model.options().vocab);
  std::vector<Continuation> continuations(prompts.size());
  if (options.max_tokens == 0) return continuations;

  std::vector<Text> texts;
  texts.reserve(prompts.size());
  for (const Tokens& prompt : prompts) {
    texts.emplace_back(std::ssize(texts), prompt, model.options().vocab);
  }
  const auto end = [&](const Text& text, Ending ending) {
    continuations[text.index].ending = ending;
    if (listener.on_end) listener.on_end(text.index, continuations[text.index]);
  };

  const NoGrad no_grad;
  Cache cache;
  for (Dim step = 0; !texts.empty() && (options.cancel == nullptr || !*options.cancel); ++step) {
    if (crop(texts, context_length, continuations) ||
        switches_rope(texts, model.options().decoder.rotary_scaling)) {
      cache = {};
      for (Text& text : texts) text.cached = 0;
    }
    const Tensor logits = catch_up(model, texts, cache);
    std::vector<Text> live;
    std::vector<Dim> live_rows;
    for (Dim row = 0; row < logits.size(0); ++row) {
      Text& text = texts[row];
      const Tensor own = penalize_repeats(select(logits, 0, row), text, options.repetition_penalty);
      // A key for each prompt, so that its tokens do not depend on when the others end.
      const Dim token = sample(key.fold(text.index).fold(step), own, options.sampling).item<Dim>();
      if (const auto ending = accept(token, text.index, std::ssize(prompts[text.index]),
                                     continuations[text.index], options, listener)) {
        end(text, *ending);
        continue;
      }
      text.add(token);
      live.push_back(std::move(text));
      live_rows.push_back(row);
    }
    if (!live.empty() && live.size() < texts.size()) reorder(cache, live_rows, logits.device());
    texts = std::move(live);
  }
  for (const Text& text : texts) end(text, Ending::cancelled);
  return continuations;
}

std::vector<Continuation> generate(Key key, const LanguageModel& model,
                                   const std::vector<Tokens>& prompts,
                                   const GenerateOptions& options, Where where) {
  const Frame frame("generate", where);
  return continue_prompts(key, model, prompts, options, {});
}

}  // namespace reel::nn
