#pragma once

#include <span>

#include "generate/beam.hpp"
#include "generate/model_step.hpp"
#include "generate/text_writer.hpp"

namespace reel::nn::detail {

/// One text of a request. A beam search has several.
struct Row {
  /// What the model is to see, of which the cache has the start.
  std::span<const Dim> seen() const { return std::span(tokens).subspan(dropped); }
  Dim unread() const { return std::ssize(seen()) - cached.length; }

  /// The prompt, and the continuation so far.
  Tokens tokens;
  /// The oldest tokens, which have left the model's context.
  Dim dropped = 0;
  /// As in StepPart.
  Dim read_length = 0;
  PageStore::Text cached{};
};

/// Returns the context's length, or 0 if it has no limit.
Dim check_generate_options(const GenerateOptions& options, Dim vocab, Dim max_length);

/// A request within an engine: it knows what comes next, and the engine when there is room for
/// that.
class Job {
 public:
  /// Throws if the request is malformed.
  Job(Dim number, Request request, const ModelFacts& facts, Dim max_length);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  Dim number() const { return event_.request; }
  const Request& request() const { return request_; }
  /// The most texts that it has at once, and the most tokens that one of them caches.
  Dim width() const { return beam_ ? beam_options_.beam : 1; }
  Dim longest() const;
  bool has_ended() const { return event_.result.has_value(); }

  /// Tokens that may follow its one text, by where the last few have stood before.
  Tokens guesses() const;
  /// What to take from the logits after `text`.
  Chooser chooser_for(std::span<const Dim> text) const;
  /// Takes a choice for each row, or for its one row and then for each of the guesses.
  void advance(std::span<const Choice> choices, std::span<const Dim> guesses,
               const PageStore& store);
  /// Gives up its pages. Its texts are read again when there is room.
  void set_aside();
  void end(Ending ending, const std::string& error = "");

  /// What it has gained since the last call, if anything.
  std::optional<Event> take_event();

  std::vector<Row> rows;
  /// Whether it has been given a place in the steps, and pages.
  bool is_running = false;
  /// The weights that its cache was made with. It is -1 if no other request may use that.
  Dim weights = -1;

 private:
  void start_rows();
  /// Cuts a text that has outgrown the context to its newest half.
  void fit(Row& row);
  void advance_beam(std::span<const Choice> choices);
  /// Adds a token to the continuation, which may end it.
  void accept(const StepScores& scores);
  /// Returns false if the caller has had enough.
  bool hand_on(const std::string& piece);

  Request request_;
  Dim vocab_, length_threshold_;
  bool rereads_;
  Dim context_length_, max_tokens_;
  std::vector<LogitsProcessor> processors_;
  BeamOptions beam_options_;
  std::optional<Beam> beam_;
  std::optional<TextWriter> writer_;
  bool wants_text_ = true;
  Continuation continuation_;
  Event event_;
};

}  // namespace reel::nn::detail
