#include "reel/nn/beam_search.hpp"

#include "generate/beam.hpp"
#include "generate/run_to_end.hpp"
#include "generate/sources.hpp"
#include "layers/checks.hpp"
#include "reel/modes.hpp"

namespace reel::nn {

using namespace detail;

namespace {

constexpr Dim default_max_tokens = 50;

void check_options(const BeamOptions& o, Dim sentences) {
  check_beam_options(o);
  require_not_negative({{"sentences", sentences}});
  require(o.max_tokens.size() <= 1 || std::ssize(o.max_tokens) == sentences,
          "max_tokens must have one number, or one for each of the {} sentences, but has {}",
          sentences, o.max_tokens.size());
  for (const Dim limit : o.max_tokens) require_not_negative({{"max_tokens", limit}});
}

void refuse_start_token(const BeamOptions& o) {
  require(!o.start_token, "start_token would be ignored, as only a Transformer takes one");
}

void check_fits(const char* kind, Dim index, const Tokens& tokens, Dim max_length) {
  require(max_length == 0 || std::ssize(tokens) <= max_length,
          "{} {} has {} tokens, more than the model's max_length {}", kind, index, tokens.size(),
          max_length);
}

Dim max_tokens_of(Dim sentence, const BeamOptions& o, Dim fallback) {
  return o.max_tokens.empty() ? fallback : o.max_tokens[o.max_tokens.size() == 1 ? 0 : sentence];
}

EngineOptions engine_options(const BeamOptions& o) {
  return {.max_running = std::min<Dim>(o.batch_size, 1 << 20) * std::min<Dim>(o.beam, 1 << 20),
          .kept_texts = 0};
}

Request request_for(Tokens prompt, Dim max_tokens, BeamOptions options) {
  options.max_tokens.clear();
  return {std::move(prompt),
          {.max_tokens = max_tokens, .end_tokens = options.end_tokens, .beams = options}};
}

/// Steps until every beam is done. One that is done has no more rows.
void search_together(const BeamStep& step, std::vector<Beam>& beams, const BeamOptions& options) {
  while (true) {
    std::vector<BeamRow> rows;
    for (const Beam& beam : beams) rows.insert(rows.end(), beam.live().begin(), beam.live().end());
    if (rows.empty()) return;

    const Tensor logits = step(rows);
    require(logits.defined(), "the step function returned no logits");
    require(is_floating(logits.dtype()) && logits.rank() == 2 &&
                logits.size(0) == std::ssize(rows) && logits.size(1) > 0,
            "the step function must return floating logits [{}, vocab], not {} {}", rows.size(),
            logits.dtype(), logits.shape());
    check_tokens("end_tokens", options.end_tokens, logits.size(1));
    check_tokens("banned_tokens", options.banned_tokens, logits.size(1));
    const Chooser chooser{.ranked = Beam::choices_wanted(options, logits.size(1))};
    const std::vector<Choice> choices = choose(logits, std::vector(rows.size(), chooser));
    for (const Choice& choice : choices) require(choice.fault.empty(), "{}", choice.fault);
    Dim first_row = 0;
    for (Beam& beam : beams) {
      const Dim count = std::ssize(beam.live());
      if (count > 0) beam.advance(std::span(choices).subspan(first_row, count), first_row);
      first_row += count;
    }
  }
}

}  // namespace

std::vector<Hypotheses> beam_search(const Transformer& model, const std::vector<Tokens>& sources,
                                    const BeamOptions& options, Where where) {
  const Frame frame("beam_search", where);
  const Dim count = std::ssize(sources);
  check_options(options, count);
  require(options.start_token.has_value(), "a Transformer needs a start_token");
  const Tokens start{*options.start_token};
  check_tokens("start_token", start, model.options().vocab);
  const auto request = [&](Dim i) {
    return request_for(
        start, max_tokens_of(i, options, std::ssize(sources[i]) + default_max_tokens), options);
  };
  std::vector<Hypotheses> results;
  for (Event& event : run_sources(model, sources, options.batch_size, options.beam, request)) {
    results.push_back(std::move(event.hypotheses));
  }
  return results;
}

std::vector<Hypotheses> beam_search(const LanguageModel& model, const std::vector<Tokens>& prompts,
                                    const BeamOptions& options, Where where) {
  const Frame frame("beam_search", where);
  check_options(options, std::ssize(prompts));
  refuse_start_token(options);
  check_prompts(prompts, model.options().vocab);
  Engine engine(model, engine_options(options));
  for (Dim i = 0; i < std::ssize(prompts); ++i) {
    check_fits("prompt", i, prompts[i], model.options().max_length);
    engine.add(request_for(prompts[i], max_tokens_of(i, options, default_max_tokens), options));
  }
  std::vector<Hypotheses> results;
  for (Event& event : run_to_end(engine)) results.push_back(std::move(event.hypotheses));
  return results;
}

std::vector<Hypotheses> beam_search(const BeamStep& step, Dim sentences, const BeamOptions& options,
                                    Where where) {
  const Frame frame("beam_search", where);
  require(step != nullptr, "the step function is empty");
  check_options(options, sentences);
  refuse_start_token(options);
  const NoGrad no_grad;
  std::vector<Hypotheses> results;
  while (std::ssize(results) < sentences) {
    std::vector<Beam> beams;
    for (Dim i = std::ssize(results); i < sentences && std::ssize(beams) < options.batch_size;
         ++i) {
      beams.emplace_back(options, i, max_tokens_of(i, options, default_max_tokens));
    }
    search_together(step, beams, options);
    for (const Beam& beam : beams) results.push_back(beam.finished());
  }
  return results;
}

}  // namespace reel::nn
