#include "reel/nn/generate.hpp"

#include <algorithm>

#include "generate/sampling_options.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// A prompt that is still being continued.
struct Text {
  /// Its place among the prompts.
  std::size_t index;
  /// What the model is to see: the newest tokens, of which the cache holds the first `cached`.
  std::vector<Dim> tokens;
  Dim cached = 0;

  Dim pending() const { return std::ssize(tokens) - cached; }
};

void check_tokens(const char* name, const std::vector<Dim>& tokens, Dim vocab) {
  for (const Dim token : tokens) {
    require(token >= 0 && token < vocab, "{} holds the token {}, but the vocabulary has {}", name,
            token, vocab);
  }
}

/// Cuts each text that has outgrown the context to its newest half. Returns whether any had.
bool crop(std::vector<Text>& texts, Dim context_length) {
  bool cropped = false;
  for (Text& text : texts) {
    if (context_length == 0 || std::ssize(text.tokens) <= context_length) continue;
    text.tokens.erase(text.tokens.begin(), text.tokens.end() - (context_length + 1) / 2);
    cropped = true;
  }
  return cropped;
}

/// Feeds the tokens that the cache lacks, padded on the left, and returns logits [texts, vocab].
Tensor next_logits(const LanguageModel& model, std::vector<Text>& texts, Cache& cache) {
  Dim width = 0;
  for (const Text& text : texts) width = std::max(width, text.pending());
  std::vector<Dim> ids;
  std::vector<Dim> positions;
  std::vector<bool> real;
  for (Text& text : texts) {
    const Dim length = std::ssize(text.tokens);
    for (Dim at = length - width; at < length; ++at) {
      real.push_back(at >= text.cached);
      ids.push_back(real.back() ? text.tokens[static_cast<std::size_t>(at)] : 0);
      positions.push_back(real.back() ? at : 0);
    }
    text.cached = length;
  }

  const auto batch_of = [&](const auto& values) {
    return to_device(from_values(values, {-1, width}), model.scope().options().device);
  };
  StackInputs inputs{.positions = batch_of(positions), .cache = &cache};
  if (std::find(real.begin(), real.end(), false) != real.end()) inputs.mask = batch_of(real);
  return model.logits(select(model.hidden(batch_of(ids), Pass::inference(), inputs), 1, -1));
}

}  // namespace

std::vector<std::vector<Dim>> generate(Key key, const LanguageModel& model,
                                       const std::vector<std::vector<Dim>>& prompts,
                                       const GenerateOptions& options, Where where) {
  const Frame frame("generate", where);
  const Dim vocab = model.options().vocab;
  const Dim max_length = model.options().max_length;
  const Dim context_length = size_or("context_length", options.context_length, max_length);
  const std::vector<Dim>& stops = options.stop_tokens;
  require(max_length == 0 || context_length <= max_length,
          "context_length {} is more than the model's max_length {}", context_length, max_length);
  require_not_negative({{"max_tokens", options.max_tokens}});
  check_sampling(options.sampling);
  check_tokens("stop_tokens", stops, vocab);
  std::vector<Text> texts;
  for (const std::vector<Dim>& prompt : prompts) {
    require(!prompt.empty(), "prompt {} is empty; give it a start token", texts.size());
    check_tokens("a prompt", prompt, vocab);
    texts.push_back({texts.size(), prompt});
  }

  const NoGrad no_grad;
  std::vector<std::vector<Dim>> continuations(prompts.size());
  Cache cache;
  for (Dim step = 0; step < options.max_tokens && !texts.empty(); ++step) {
    if (crop(texts, context_length)) {
      cache = {};
      for (Text& text : texts) text.cached = 0;
    }
    const Tensor logits = next_logits(model, texts, cache);

    std::vector<Text> live;
    std::vector<Dim> live_rows;
    for (Dim row = 0; row < logits.size(0); ++row) {
      Text& text = texts[static_cast<std::size_t>(row)];
      // A key for each prompt, so that its tokens do not depend on when the others end.
      const Key draw = key.fold(static_cast<Dim>(text.index)).fold(step);
      const Dim token = sample(draw, select(logits, 0, row), options.sampling).item<Dim>();
      if (std::find(stops.begin(), stops.end(), token) != stops.end()) continue;
      continuations[text.index].push_back(token);
      text.tokens.push_back(token);
      live.push_back(std::move(text));
      live_rows.push_back(row);
    }
    if (!live.empty() && live.size() < texts.size()) {
      cache.reorder(to_device(from_values(live_rows), logits.device()));
    }
    texts = std::move(live);
  }
  return continuations;
}

}  // namespace reel::nn
