#include "reel/nn/beam_search.hpp"

#include <cmath>
#include <functional>

#include "generate/beam.hpp"
#include "layers/checks.hpp"
#include "reel/modes.hpp"
#include "reel/ops/losses.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

constexpr Dim default_max_tokens = 50;

struct Sentence {
  Dim index;
  Dim max_tokens;
  /// Sentences of about one length share a batch, which then needs little padding.
  Dim input_length = 0;
};

void check_options(const BeamOptions& o, Dim sentences) {
  require_positive({{"beam", o.beam}, {"results", o.results}, {"batch_size", o.batch_size}});
  require_not_negative({{"sentences", sentences}, {"min_tokens", o.min_tokens}});
  require(std::isfinite(o.alpha), "alpha must be finite, not {}", o.alpha);
  require(o.max_tokens.size() <= 1 || std::ssize(o.max_tokens) == sentences,
          "max_tokens must have one number, or one for each of the {} sentences, but has {}",
          sentences, o.max_tokens.size());
  for (const Dim limit : o.max_tokens) require_not_negative({{"max_tokens", limit}});
}

void refuse_start_token(const BeamOptions& o) {
  require(!o.start_token, "start_token would be ignored, as only a Transformer takes one");
}

Dim max_tokens_of(Dim sentence, const BeamOptions& o, Dim fallback) {
  return o.max_tokens.empty() ? fallback : o.max_tokens[o.max_tokens.size() == 1 ? 0 : sentence];
}

/// For each row of logits, all the tokens that could be among its sentence's best extensions.
std::vector<std::vector<Choice>> likeliest(const Tensor& logits, const BeamOptions& o) {
  const Dim vocab = logits.size(1);
  check_tokens("end_tokens", o.end_tokens, vocab);
  check_tokens("banned_tokens", o.banned_tokens, vocab);
  std::vector<bool> banned(vocab);
  for (const Dim token : o.banned_tokens) banned[token] = true;

  // Taking a few too many is cheaper than a pass over the logits to strike tokens out.
  const Dim spare = std::ssize(o.banned_tokens) + std::ssize(o.end_tokens);
  const Dim k = std::min(std::min(Beam::extensions_kept(o), vocab) + spare, vocab);
  const TopK top = topk(logits, k);
  const auto values = top.values.to_vector<double>();
  const auto tokens = top.indices.to_vector<Dim>();
  // Minus the best token's log-probability, with no log_softmax of the whole row.
  const auto surprise =
      cross_entropy(logits, select(top.indices, 1, 0), {.reduction = Reduction::none})
          .to_vector<double>();

  std::vector<std::vector<Choice>> choices(surprise.size());
  for (Dim row = 0; row < std::ssize(choices); ++row) {
    const double best = values[row * k];
    require(best < HUGE_VAL, "a row of the logits holds NaN or infinity");
    choices[row].reserve(k);
    for (Dim at = row * k; at < (row + 1) * k && std::isfinite(values[at]); ++at) {
      if (banned[tokens[at]]) continue;
      choices[row].push_back({tokens[at], values[at] - best - surprise[row]});
    }
  }
  return choices;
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
    const std::vector<std::vector<Choice>> choices = likeliest(logits, options);
    Dim first_row = 0;
    for (Beam& beam : beams) {
      const Dim count = std::ssize(beam.live());
      if (count > 0) beam.advance(std::span(choices).subspan(first_row, count), first_row);
      first_row += count;
    }
  }
}

std::vector<Hypotheses> search(const BeamStep& step, std::vector<Sentence> sentences,
                               const BeamOptions& options) {
  const NoGrad no_grad;
  std::stable_sort(sentences.begin(), sentences.end(),
                   [](const auto& a, const auto& b) { return a.input_length > b.input_length; });
  std::vector<Hypotheses> results(sentences.size());
  for (std::span<const Sentence> rest = sentences; !rest.empty();) {
    const auto batch = rest.first(std::min(options.batch_size, std::ssize(rest)));
    rest = rest.subspan(batch.size());
    std::vector<Beam> beams;
    beams.reserve(batch.size());
    for (const Sentence& sentence : batch) {
      beams.emplace_back(options, sentence.index, sentence.max_tokens);
    }
    search_together(step, beams, options);
    for (std::size_t i = 0; i < batch.size(); ++i) results[batch[i].index] = beams[i].finished();
  }
  return results;
}

bool starts_batch(const std::vector<BeamRow>& rows) { return rows.front().parent < 0; }

/// Gives the cache one row for each hypothesis, or empties it for a new batch.
void follow(const std::vector<BeamRow>& rows, Cache& cache, Device device) {
  if (starts_batch(rows)) {
    cache = {};
    return;
  }
  std::vector<Dim> parents;
  parents.reserve(rows.size());
  for (const BeamRow& row : rows) parents.push_back(row.parent);
  reorder(cache, parents, device);
}

/// Each row's whole input at the start of a batch, and later its newest token, placed after that.
std::vector<TextPart> unread_parts(const std::vector<BeamRow>& rows,
                                   const std::function<std::span<const Dim>(Dim)>& input_of) {
  std::vector<TextPart> parts;
  parts.reserve(rows.size());
  for (const auto& [sentence, parent, tokens] : rows) {
    const std::span<const Dim> input = input_of(sentence);
    parts.push_back(tokens.empty() ? TextPart{input}
                                   : TextPart{std::span(tokens).last(1),
                                              std::ssize(input) + std::ssize(tokens) - 1});
  }
  return parts;
}

void check_fits(const char* kind, Dim index, const Tokens& tokens, Dim max_length) {
  require(max_length == 0 || std::ssize(tokens) <= max_length,
          "{} {} has {} tokens, more than the model's max_length {}", kind, index, tokens.size(),
          max_length);
}

}  // namespace

std::vector<Hypotheses> beam_search(const Transformer& model, const std::vector<Tokens>& sources,
                                    const BeamOptions& options, Where where) {
  const Frame frame("beam_search", where);
  const Dim max_length = model.options().max_length;
  check_options(options, std::ssize(sources));
  require(options.start_token.has_value(), "a Transformer needs a start_token");
  const Tokens start{*options.start_token};
  check_tokens("start_token", start, model.options().vocab);
  std::vector<Sentence> sentences;
  for (Dim i = 0; i < std::ssize(sources); ++i) {
    check_tokens(fmt::format("source {}", i), sources[i], model.options().vocab);
    check_fits("source", i, sources[i], max_length);
    const Dim length = std::ssize(sources[i]);
    const Dim limit = max_tokens_of(i, options, length + default_max_tokens);
    sentences.push_back({i, max_length > 0 ? std::min(limit, max_length) : limit, length});
  }

  const Device device = device_of(model);
  const Pass pass = Pass::inference();
  Cache cache;
  const auto step = [&](const std::vector<BeamRow>& rows) {
    follow(rows, cache, device);
    StackInputs inputs{.cache = &cache};
    if (starts_batch(rows)) {
      const auto [ids, positions, mask] =
          pad_on_the_left(unread_parts(rows, [&](Dim i) { return std::span(sources[i]); }), device);
      inputs.context = model.encode(ids, pass, {.mask = mask, .positions = positions});
      inputs.context_mask = mask;
    }
    const auto newest = unread_parts(rows, [&](Dim) { return std::span(start); });
    return squeeze(model.decode(pad_on_the_left(newest, device).ids, pass, inputs), 1);
  };
  return search(step, std::move(sentences), options);
}

std::vector<Hypotheses> beam_search(const LanguageModel& model, const std::vector<Tokens>& prompts,
                                    const BeamOptions& options, Where where) {
  const Frame frame("beam_search", where);
  const Dim max_length = model.options().max_length;
  check_options(options, std::ssize(prompts));
  refuse_start_token(options);
  check_prompts(prompts, model.options().vocab);
  std::vector<Sentence> sentences;
  for (Dim i = 0; i < std::ssize(prompts); ++i) {
    check_fits("prompt", i, prompts[i], max_length);
    const Dim length = std::ssize(prompts[i]);
    const Dim limit = max_tokens_of(i, options, default_max_tokens);
    // The last token is never fed, and so needs no position.
    sentences.push_back(
        {i, max_length > 0 ? std::min(limit, max_length - length + 1) : limit, length});
  }

  Cache cache;
  const auto step = [&](const std::vector<BeamRow>& rows) {
    follow(rows, cache, device_of(model));
    return next_logits(model, unread_parts(rows, [&](Dim i) { return std::span(prompts[i]); }),
                       cache);
  };
  return search(step, std::move(sentences), options);
}

std::vector<Hypotheses> beam_search(const BeamStep& step, Dim sentences, const BeamOptions& options,
                                    Where where) {
  const Frame frame("beam_search", where);
  require(step != nullptr, "the step function is empty");
  check_options(options, sentences);
  refuse_start_token(options);
  std::vector<Sentence> all;
  all.reserve(sentences);
  for (Dim i = 0; i < sentences; ++i) {
    all.push_back({i, max_tokens_of(i, options, default_max_tokens)});
  }
  return search(step, std::move(all), options);
}

}  // namespace reel::nn
