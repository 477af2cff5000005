// The tasks with a result for each token: tagging, answering and filling masks.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/views.hpp"
#include "tasks/inputs.hpp"
#include "text/tag_spans.hpp"
#include "text/unicode.hpp"

namespace reel::nn {

using reel::detail::InputEncoder;
using reel::detail::InputWindow;
using reel::detail::require;
using reel::detail::require_task;
using reel::detail::run_in_batches;

namespace {

constexpr double no_logit = -std::numeric_limits<double>::infinity();

/// Some tokenizers count the space before a word as part of it.
TextSpan span_of(std::string_view text, Dim begin, Dim end, double score) {
  const std::string_view whole = text.substr(begin, end - begin);
  const std::string_view kept =
      reel::detail::without_last_spaces(reel::detail::without_first_spaces(whole));
  if (kept.empty()) return {"", begin, begin, score};
  const Dim start = kept.data() - text.data();
  return {std::string(kept), start, start + std::ssize(kept), score};
}

struct TaggedWord {
  /// Its place among the input's words. One that has no token is left out.
  Dim place;
  Dim begin;
  Dim end;
  Dim label = 0;
  double score = 0;
  /// The tokens between it and the nearer edge of the window that gave its label.
  Dim margin = -1;
};

/// Gives each input's words to `take`, each tagged by the window that shows most around it.
void find_tags(const TextModel& model, Dim count, const InputOptions& options,
               const std::function<TextInput(Dim)>& input_at,
               const std::function<void(Dim, const std::vector<TaggedWord>&)>& take) {
  require_task(model, Task::tag);
  const InputEncoder inputs(model, options);
  std::vector<TaggedWord> words;
  const auto read = [&](std::span<const InputWindow> batch, const Tensor& logits) {
    const TopK best = topk(softmax(logits), 1);
    const std::vector<Dim> labels = best.indices.to_vector<Dim>();
    const std::vector<double> scores = best.values.to_vector<double>();
    for (const InputWindow& window : batch) {
      const std::vector<TokenOrigin>& origins = window.text.origins;
      for (Dim t = 0; t < std::ssize(origins); ++t) {
        const TokenOrigin& origin = origins[t];
        if (origin.word < 0) continue;
        auto word = std::partition_point(
            words.begin(), words.end(), [&](const auto& seen) { return seen.place < origin.word; });
        if (word == words.end()) word = words.insert(word, {origin.word, origin.begin, origin.end});
        word->end = std::max(word->end, origin.end);
        const bool is_first =
            origin.begin == word->begin && (t == 0 || origins[t - 1].word != origin.word);
        const Dim margin = std::min(t, std::ssize(origins) - 1 - t);
        if (!is_first || margin <= word->margin) continue;
        word->label = labels[window.start + t];
        word->score = scores[window.start + t];
        word->margin = margin;
      }
      if (!window.is_last) continue;
      take(window.input, words);
      words.clear();
    }
  };
  run_in_batches(
      model, count, options.batch_tokens, 0,
      [&](Dim i) { return inputs.windows(input_at(i), inputs.max_length() / 4); }, read);
}

/// The start of a question that has at most `most` tokens.
std::string_view cut_question(const Tokenizer& tokenizer, std::string_view question, Dim most) {
  const EncodedText kept = tokenizer.tokenize(question, {.max_length = most,
                                                         .truncation_side = TextSide::right,
                                                         .origins = true,
                                                         .add_special = false});
  return kept.truncated > 0 ? question.substr(0, kept.origins.back().end) : question;
}

/// The best answer in the windows that it has read, by the sum of its two logits.
class AnswerSearch {
 public:
  /// `logits` has each token's for the start and the end, side by side.
  void read(const std::vector<TokenOrigin>& origins, const double* logits, Dim longest) {
    const Dim size = std::ssize(origins);
    // As in transformers, the probabilities are over the context and the first token.
    const auto log_total = [&](Dim side) {
      double total = logits[side];
      for (Dim t = 1; t < size; ++t) {
        if (origins[t].text != 1) continue;
        const double logit = logits[2 * t + side];
        total = std::max(total, logit) + std::log1p(std::exp(-std::abs(total - logit)));
      }
      return total;
    };
    const double total = log_total(0) + log_total(1);
    const Candidate none{logits[0] + logits[1], total};
    if (!none_ || none.logit < none_->logit) none_ = none;
    for (Dim first = 0; first < size; ++first) {
      if (origins[first].text != 1) continue;
      for (Dim last = first; last < size && last - first < longest; ++last) {
        const double logit = logits[2 * first] + logits[2 * last + 1];
        if (origins[last].text != 1 || logit <= best_.logit) continue;
        best_ = {logit, total, origins[first].begin, origins[last].end};
      }
    }
  }

  TextSpan result(std::string_view context, bool allow_none) const {
    const Candidate& found = allow_none && none_->logit > best_.logit ? *none_ : best_;
    return span_of(context, found.begin, found.end, std::exp(found.logit - found.log_total));
  }

 private:
  struct Candidate {
    double logit;
    double log_total;
    Dim begin = 0;
    Dim end = 0;
  };

  Candidate best_{no_logit, 0};
  /// That there is no answer, by the window that is least sure of it.
  std::optional<Candidate> none_;
};

}  // namespace

std::vector<std::vector<TextSpan>> tag(const TextModel& model,
                                       const std::vector<std::string>& texts,
                                       const InputOptions& options, Where where) {
  const Frame frame("tag", where);
  std::vector<std::vector<TextSpan>> entities(texts.size());
  const auto take = [&](Dim i, const std::vector<TaggedWord>& words) {
    std::vector<std::string> tags;
    tags.reserve(words.size());
    for (const TaggedWord& word : words) tags.push_back(model.head().labels[word.label]);
    for (const auto& [type, first, last] : reel::detail::spans_of_tags(tags)) {
      double total = 0;
      for (Dim w = first; w <= last; ++w) total += words[w].score;
      TextSpan entity = span_of(texts[i], words[first].begin, words[last].end,
                                total / static_cast<double>(last + 1 - first));
      entity.label = type;
      if (!entity.text.empty()) entities[i].push_back(std::move(entity));
    }
  };
  find_tags(
      model, std::ssize(texts), options, [&](Dim i) { return TextInput(texts[i]); }, take);
  return entities;
}

std::vector<std::vector<std::string>> tag_words(
    const TextModel& model, const std::vector<std::vector<std::string>>& sentences,
    const InputOptions& options, Where where) {
  const Frame frame("tag_words", where);
  std::vector<std::vector<std::string>> tags(sentences.size());
  const auto take = [&](Dim i, const std::vector<TaggedWord>& words) {
    tags[i].assign(sentences[i].size(), "O");
    for (const TaggedWord& word : words) tags[i][word.place] = model.head().labels[word.label];
  };
  find_tags(
      model, std::ssize(sentences), options, [&](Dim i) { return TextInput(sentences[i]); }, take);
  return tags;
}

std::vector<TextSpan> answer(const TextModel& model, const std::vector<std::string>& questions,
                             const std::vector<std::string>& contexts, const AnswerOptions& options,
                             Where where) {
  const Frame frame("answer", where);
  require_task(model, Task::answer);
  require(questions.size() == contexts.size(), "there are {} contexts for {} questions",
          contexts.size(), questions.size());
  require(options.max_answer_tokens > 0, "max_answer_tokens must be positive, not {}",
          options.max_answer_tokens);
  // These are the sizes that models for SQuAD are trained with.
  InputOptions input = options.input;
  if (input.max_length == 0) input.max_length = std::min<Dim>(model.settings().max_length, 384);
  const InputEncoder inputs(model, input);
  const Dim question_tokens = std::clamp<Dim>(input.max_length / 3, 1, 64);
  const Dim stride = std::min<Dim>(input.max_length / 3, 128);

  const auto windows_of = [&](Dim i) {
    const std::string_view question =
        cut_question(model.tokenizer(), questions[i], question_tokens);
    if (question.size() < questions[i].size() && input.on_cut) input.on_cut(i);
    return inputs.windows({question, contexts[i]}, stride);
  };
  std::vector<TextSpan> answers;
  AnswerSearch best;
  const auto read = [&](std::span<const InputWindow> batch, const Tensor& output) {
    const std::vector<double> logits = output.to_vector<double>();
    for (const InputWindow& window : batch) {
      best.read(window.text.origins, &logits[2 * window.start], options.max_answer_tokens);
      if (!window.is_last) continue;
      answers.push_back(best.result(contexts[window.input], options.allow_none));
      best = {};
    }
  };
  run_in_batches(model, std::ssize(questions), input.batch_tokens, 0, windows_of, read);
  return answers;
}

std::vector<std::vector<Filling>> fill_mask(const TextModel& model, const std::string& text,
                                            Dim count, Where where) {
  const Frame frame("fill_mask", where);
  require_task(model, Task::mask);
  require(count > 0, "the count must be positive, not {}", count);
  const Tokenizer& tokenizer = model.tokenizer();
  const std::optional<Dim> mask = tokenizer.mask_token();
  require(mask.has_value(), "the tokenizer has no mask token");
  const auto refuse_cut = [&](Dim) {
    reel::detail::refuse("the text is over the model's {} tokens", model.settings().max_length);
  };
  const PackedTokens tokens = model.pack({text}, {.on_cut = refuse_cut});
  std::vector<Dim> rows;
  for (Dim t = 0; t < std::ssize(tokens.ids()); ++t) {
    if (tokens.ids()[t] == *mask) rows.push_back(t);
  }
  require(!rows.empty(), "the text has no {}", tokenizer.token(*mask));

  const NoGrad no_grad;
  // A model's table may have spare rows, which stand for no token.
  const Tensor known =
      slice(softmax(model.network().at(tokens, rows, Pass::inference())), 1, 0, tokenizer.size());
  count = std::min(count, known.size(1));
  const TopK best = topk(known, count);
  const std::vector<Dim> ids = best.indices.to_vector<Dim>();
  const std::vector<double> scores = best.values.to_vector<double>();
  std::vector<std::vector<Filling>> fillings(rows.size());
  for (Dim i = 0; i < std::ssize(ids); ++i) {
    fillings[i / count].push_back({tokenizer.decode({ids[i]}), ids[i], scores[i]});
  }
  return fillings;
}

}  // namespace reel::nn
