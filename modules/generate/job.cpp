#include "generate/job.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "generate/sampling_options.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"

namespace reel::nn::detail {
namespace {

/// No sum of lengths overflows.
constexpr Dim most_new_tokens = Dim{1} << 40;

/// A folder's max_length comes with a max_tokens of one less. A caller who sets another max_tokens
/// has overridden both.
Dim max_tokens_of(const GenerateOptions& o, Dim prompt_length) {
  const bool counts_prompt =
      o.max_length > 0 && o.max_tokens == o.max_length - 1 && o.max_tokens > 0;
  return std::min(counts_prompt ? std::max<Dim>(o.max_length - prompt_length, 1) : o.max_tokens,
                  most_new_tokens);
}

/// The constraint has the first word and the last. Where the others leave it no token, it alone
/// counts.
LogitsProcessor constrained(const Constraint& rule, std::vector<LogitsProcessor> others) {
  return [rule, others = std::move(others)](const Tensor& logits, const TextSoFar& text) {
    constexpr double forbidden = -std::numeric_limits<double>::infinity();
    const Tensor allowed = to_device(
        rule.allowed(text.continuation(), logits.size(0), text.end_tokens), logits.device());
    Tensor masked = where(allowed, logits, forbidden);
    if (others.empty()) return masked;
    const Tensor result = where(allowed, run_processors(masked, others, text), forbidden);
    return where(max(result) == forbidden, masked, result);
  };
}

std::vector<LogitsProcessor> processors_of(const GenerateOptions& options) {
  std::vector<LogitsProcessor> chain = options.processors;
  if (options.repetition_penalty != 1) {
    chain.insert(chain.begin(), processors::repetition_penalty(options.repetition_penalty));
  }
  if (!options.constraint) return chain;
  return {constrained(*options.constraint, std::move(chain))};
}

}  // namespace

Dim check_generate_options(const GenerateOptions& o, Dim vocab, Dim max_length) {
  const Dim context_length = size_or("context_length", o.context_length, max_length);
  require(max_length == 0 || context_length <= max_length,
          "context_length {} is more than the model's max_length {}", context_length, max_length);
  require_not_negative({{"max_tokens", o.max_tokens},
                        {"log_probabilities", o.log_probabilities.value_or(0)},
                        {"speculation", o.speculation}});
  require(o.speculation <= 256, "speculation must be at most 256, not {}", o.speculation);
  require(std::isfinite(o.repetition_penalty) && o.repetition_penalty > 0,
          "repetition_penalty must be finite and positive, not {}", o.repetition_penalty);
  check_sampling(o.sampling);
  check_tokens("end_tokens", o.end_tokens, vocab);
  for (const LogitsProcessor& process : o.processors)
    require(process != nullptr, "a processor is empty");
  if (o.beams) {
    check_beam_options(*o.beams);
    check_tokens("banned_tokens", o.beams->banned_tokens, vocab);
    require(!o.log_probabilities, "a beam search gives no log_probabilities for single tokens");
    require(!o.constraint || !o.end_tokens.empty(),
            "a beam search under a constraint needs an end token");
  }
  return context_length;
}

Job::Job(Dim number, Request request, const ModelFacts& facts, Dim max_length)
    : request_(std::move(request)),
      vocab_(facts.vocab),
      length_threshold_(facts.length_threshold),
      rereads_(facts.rereads),
      context_length_(check_generate_options(request_.options, vocab_, max_length)),
      max_tokens_(max_tokens_of(request_.options, std::ssize(request_.prompt))),
      processors_(processors_of(request_.options)),
      event_{.request = number} {
  const Dim length = std::ssize(request_.prompt);
  require(length > 0, "the prompt is empty; give it a start token");
  check_tokens("the prompt", request_.prompt, vocab_);
  if (request_.tokenizer) writer_.emplace(request_);
  require(writer_ || (request_.text.stop_strings.empty() && !request_.text.on_text),
          "stop strings and on_text need the request's tokenizer");
  if (const std::optional<BeamOptions>& beams = request_.options.beams) {
    require(context_length_ == 0 || length <= context_length_,
            "the prompt of a beam search has {} tokens, more than the context's {}", length,
            context_length_);
    // The last token is never fed, and so needs no position.
    if (context_length_ > 0) max_tokens_ = std::min(max_tokens_, context_length_ - length + 1);
    beam_options_ = *beams;
    beam_options_.end_tokens = request_.options.end_tokens;
  }
  if (max_tokens_ > 0) {
    start_rows();
    return;
  }
  if (request_.options.beams) event_.hypotheses.emplace_back();
  end(Ending::max_tokens);
}

void Job::start_rows() {
  if (request_.options.beams) beam_.emplace(beam_options_, 0, max_tokens_);
  rows = {{request_.prompt}};
  fit(rows[0]);
  rows[0].read_length = std::ssize(rows[0].seen());
}

Dim Job::longest() const {
  const Dim length = std::ssize(request_.prompt) + max_tokens_ - 1;
  return context_length_ > 0 ? std::min(length, context_length_) : length;
}

void Job::fit(Row& row) {
  const Dim length = std::ssize(row.seen());
  const bool is_over = context_length_ > 0 && length > context_length_;
  if (is_over) {
    const Dim dropped = length - (context_length_ + 1) / 2;
    row.dropped += dropped;
    (continuation_.tokens.empty() ? continuation_.dropped_from_prompt
                                  : continuation_.dropped_later) += dropped;
  }
  if (is_over || (rereads_ && length == length_threshold_ + 1)) {
    row.cached = {};
    row.read_length = std::ssize(row.seen());
  }
}

Tokens Job::guesses() const {
  const Row& row = rows[0];
  const Tokens& text = row.tokens;
  const Dim length = std::ssize(row.seen());
  Dim most =
      std::min(request_.options.speculation, max_tokens_ - std::ssize(continuation_.tokens) - 1);
  if (context_length_ > 0) most = std::min(most, context_length_ - length);
  if (rereads_ && length <= length_threshold_) most = std::min(most, length_threshold_ - length);
  if (beam_ || most <= 0) return {};

  constexpr Dim enough = 16;
  const Dim end = std::ssize(text);
  Dim best = 0;
  Dim follows = 0;
  for (Dim at = end - 1; at > 0 && best < enough; --at) {
    Dim alike = 0;
    while (alike < std::min(at, enough) && text[at - 1 - alike] == text[end - 1 - alike]) ++alike;
    if (alike > best) std::tie(best, follows) = std::pair(alike, at);
  }
  // A wrong guess costs time, so a short match is trusted for few tokens.
  Tokens guessed;
  for (Dim at = follows;
       std::ssize(guessed) < std::min(most, best < enough ? 2 * (best - 1) : most); ++at) {
    guessed.push_back(at < end ? text[at] : guessed[at - end]);
  }
  return guessed;
}

Chooser Job::chooser_for(std::span<const Dim> text) const {
  const GenerateOptions& o = request_.options;
  const TextSoFar so_far{text, std::ssize(request_.prompt), max_tokens_, o.end_tokens};
  if (beam_)
    return {std::nullopt, Beam::choices_wanted(beam_options_, vocab_), processors_, so_far};
  const TokenDraw draw{request_.key.fold(std::ssize(so_far.continuation())), o.sampling.temperature,
                       o.sampling.top_k, o.sampling.top_p, o.sampling.min_p};
  return {draw, o.log_probabilities, processors_, so_far};
}

void Job::advance(std::span<const Choice> choices, std::span<const Dim> guesses,
                  const PageStore& store) {
  if (beam_) {
    for (Row& row : rows) store.settle(row.cached, std::ssize(row.seen()));
    return advance_beam(choices);
  }
  Row& row = rows[0];
  for (std::size_t i = 0; i < choices.size() && !has_ended(); ++i) {
    if (i > 0 && guesses[i - 1] != choices[i - 1].chosen.token) break;
    if (!choices[i].fault.empty()) return end(Ending::cancelled, choices[i].fault);
    row.cached.length = std::ssize(row.seen());
    accept(choices[i]);
  }
  store.settle(row.cached, row.cached.length);
}

void Job::advance_beam(std::span<const Choice> choices) {
  for (const Choice& choice : choices) {
    if (!choice.fault.empty()) return end(Ending::cancelled, choice.fault);
  }
  beam_->advance(choices, 0);
  if (!beam_->live().empty()) {
    std::vector<Row> children;
    for (const BeamRow& live : beam_->live()) {
      children.emplace_back(rows[live.parent]).tokens.push_back(live.tokens.back());
      fit(children.back());
    }
    rows = std::move(children);
    return;
  }
  event_.hypotheses = beam_->finished();
  if (event_.hypotheses.empty()) return end(Ending::cancelled);
  const Hypothesis best = event_.hypotheses[0];
  for (std::size_t i = 0; i < best.tokens.size() && !has_ended(); ++i) accept({{best.tokens[i]}});
  end(best.ended ? Ending::end_token : Ending::max_tokens);
}

void Job::accept(const StepScores& scores) {
  const GenerateOptions& o = request_.options;
  const Dim token = scores.chosen.token;
  if (contains(o.end_tokens, token)) return end(Ending::end_token);
  continuation_.tokens.push_back(token);
  event_.tokens.push_back(token);
  if (!beam_) rows[0].tokens.push_back(token);
  if (o.log_probabilities) {
    continuation_.log_probabilities.push_back(scores);
    event_.log_probabilities.push_back(scores);
  }
  const std::string piece = writer_ ? writer_->push(token) : "";
  continuation_.text += piece;
  event_.text += piece;
  bool goes_on = false;
  try {
    goes_on = !o.on_token || o.on_token(number(), token);
    goes_on = hand_on(piece) && goes_on;
  } catch (...) {
    wants_text_ = false;
    end(Ending::cancelled);
    throw;
  }
  if (writer_ && writer_->has_stopped()) return end(Ending::stop_string);
  if (!goes_on) return end(Ending::cancelled);
  if (o.constraint && o.constraint->is_closed(continuation_.tokens)) return end(Ending::end_token);
  if (std::ssize(continuation_.tokens) >= max_tokens_) return end(Ending::max_tokens);
  if (!beam_) fit(rows[0]);
}

bool Job::hand_on(const std::string& piece) {
  if (wants_text_ && !piece.empty() && request_.text.on_text) {
    wants_text_ = request_.text.on_text(number(), piece);
  }
  return wants_text_;
}

void Job::set_aside() {
  is_running = false;
  // Beams would each need the prompt's pages again, and have given out nothing yet.
  if (beam_) return start_rows();
  rows[0].cached = {};
}

void Job::end(Ending ending, const std::string& error) {
  if (has_ended()) return;
  const std::string rest = writer_ && wants_text_ ? writer_->finish() : "";
  continuation_.text += rest;
  event_.text += rest;
  continuation_.ending = writer_ && writer_->has_stopped() ? Ending::stop_string : ending;
  event_.error = error;
  event_.result = continuation_;
  hand_on(rest);
}

std::optional<Event> Job::take_event() {
  if (!has_ended() && event_.tokens.empty()) return std::nullopt;
  return std::exchange(event_, {.request = number()});
}

}  // namespace reel::nn::detail
